"""The `ld50` command."""
