"""Lower bounds on DBSCAN's dose. `bound` chooses among them, and the rest are their steps."""
