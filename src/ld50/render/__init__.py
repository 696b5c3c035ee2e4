"""A result for people: worded once as a `Document`, shown in a terminal, Markdown or a page."""
