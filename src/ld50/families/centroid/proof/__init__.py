"""Lower bounds on the records that walk a centre to a target. Lengths are in radii."""
