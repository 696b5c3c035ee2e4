"""Attacks that displace a centroid towards the target. `planner` chooses among them."""
