"""Prometheus rule files as a detector of a series. Only promtool evaluates a rule."""
