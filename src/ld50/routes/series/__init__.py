"""Attacks that serve every detector of a series, by replay alone."""
