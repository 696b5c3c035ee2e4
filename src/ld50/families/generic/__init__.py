"""Every detector that has no family of its own: attacked by refits, and proved where possible."""
