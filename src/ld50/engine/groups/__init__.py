"""Audits of groups of records: choosing them, and their findings."""
