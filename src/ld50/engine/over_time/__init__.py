"""A detector along a history: its clean run, the backtest and the audit."""
