"""The best single record against nearest-out: one quadratic program for each Voronoi cell."""
