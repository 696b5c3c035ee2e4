"""One adapter for each way in which libraries fit and ask a detector."""
