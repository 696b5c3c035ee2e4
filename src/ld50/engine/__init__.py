"""Picks the family, poses the questions, replays every attack and builds the report."""
