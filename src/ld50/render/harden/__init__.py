"""What the result of `harden` says."""
