"""Attacks on DBSCAN: a cluster of the target's own, or a bridge of core points. See `routes`."""
