"""A batch detector that is retrained again and again, on only the records that it accepts."""

from typing import Any

from sklearn.base import BaseEstimator


class Retrained(BaseEstimator):  # type: ignore[misc]
    """Tells `audit` that a detector learns only from records that it did not flag.

    Args:
        detector: Any batch detector or pipeline, hardened or not.
        every: It is refitted, on the data and all that it has accepted, after this many records
            have arrived. With 1, the attacker may wait for a retrain after each of theirs.
        window: Each refit learns only the latest so many of those rows, so that poison pushes the
            oldest out. The data is what the window holds now, oldest row first. No proof applies.
    """

    def __init__(self, detector: Any, every: int = 1, window: int | None = None) -> None:
        self.detector = detector
        self.every = every
        self.window = window
