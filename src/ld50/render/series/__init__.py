"""The report of a series, in an operator's words."""
