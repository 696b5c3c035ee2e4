"""The attacks and proofs for range checks, with fixed ranges or ones that follow the data."""
