"""Lower bounds on the records that displace a centre to a target. Lengths are in radii."""
