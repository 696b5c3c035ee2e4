"""The attack on a `Partitioned` vote, and its certificate."""
