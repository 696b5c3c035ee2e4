"""An audit of a series, whose poison is altered samples and whose targets are incidents."""
