"""Rolling bands: planned attacks, and proofs from moments and order statistics."""
