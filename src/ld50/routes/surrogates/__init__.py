"""Cheap models of detectors, on which a search spares most of its refits."""
