"""The vocabulary that every other part shares: records, threats, reports, the family contract."""
