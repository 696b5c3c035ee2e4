"""What the result of `scan` says."""
