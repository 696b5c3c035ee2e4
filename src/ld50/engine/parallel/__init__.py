"""Independent jobs: run here, in worker processes or on a cluster, and kept for a resume."""
