"""DBSCAN: its adapter (`detector`), its `attack` and `proof`, and the paper's model (`paper`)."""
