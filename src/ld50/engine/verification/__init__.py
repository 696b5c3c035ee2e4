"""`ld50.verify`: checking a saved report against the data and the real detector."""
