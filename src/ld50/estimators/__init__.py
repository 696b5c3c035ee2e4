"""What users deploy: the online centroid and the hardened estimators."""
