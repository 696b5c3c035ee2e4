"""Attacks on Prometheus rules."""
