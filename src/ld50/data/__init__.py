"""Users' data, from files or memory, as records."""
