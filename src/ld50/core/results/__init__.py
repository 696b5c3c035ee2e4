"""What ld50 finds, as plain data: the base of all results, and the parts of an audit's report."""
