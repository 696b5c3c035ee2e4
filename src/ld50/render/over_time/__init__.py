"""A backtest, and an attack along a history."""
