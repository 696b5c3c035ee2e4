"""Scanning: check a batch of new training rows for poison, before a retrain."""
