"""The renderers: each writes any `Document` in one format."""
