"""Attacks along a history, for any batch detector."""
