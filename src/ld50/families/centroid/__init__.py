"""Online centroid detectors: poison that displaces the centre, and bounds on its size."""
