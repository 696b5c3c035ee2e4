"""Numba support, and the compiled loops that estimators and attacks share."""
