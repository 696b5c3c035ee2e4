"""Attacks and the proof for a group, built on those for single rows."""
