"""DBSCAN with the Euclidean metric, alone or at the end of a pipeline."""
