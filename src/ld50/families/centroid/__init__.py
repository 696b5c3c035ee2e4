"""Online centroid detectors: the walk of the centre to a target, and what it must cost."""
