"""What every adapter needs in order to refit a user's detector many times."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.contract import Baseline, Question, Subject
from ld50.core.errors import InputError, first_line
from ld50.core.records import Records, Training
from ld50.detectors.asking import far_rows
from ld50.estimators.steps import split

OTHER_SEEDS = 5
FLAGS_NOTHING = (
    "The detector flags no row of the data, nor rows far outside it. If it has no rule for "
    "outliers, as k-means has none, write one: a class with fit(rows) and flags(rows)."
)
_NAN = (
    "With no poison the target's score is NaN, so the detector never judges it. Look for a value "
    "that a step cannot take, such as a logarithm's zero."
)


def poison_key(poison: Records) -> bytes:
    content = poison.rows.tobytes() + poison.counts.tobytes()
    return hashlib.blake2b(content, digest_size=16).digest()


@contextmanager
def on_clean_data(detector: Any) -> Iterator[None]:
    """With no poison to blame, an error is the user's to mend."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        name = type(split(detector)[1]).__name__
        raise InputError(f"{name} fails with no poison. {first_line(error)}") from error


class RefitSubject(Subject):
    """A detector that is known only by running it.

    Variant 0 is the user's detector, with the audit's seed wherever it has none. The other
    variants have other seeds, and show how much a verdict owes to chance.
    """

    is_random: bool = False
    is_seeded: bool = True
    """Whether the user fixed the seed, so that variant 0 is the one that they run."""
    chance: str = "seeds"
    """What the variants differ in."""
    question_asked: str
    """How a verdict is got from the detector, for the report."""

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        self.detector, self.training, self.seed = detector, training, seed
        self.nothing = Records.of(training.schema, [])

    @abstractmethod
    def hides_on(self, variant: int, question: Question, poison: Records) -> bool: ...

    def margins(self, rows: Floats) -> Floats | None:
        """With no poison. None if the detector has no score, or needs a refit for each row."""
        return None

    def hides(self, question: Question, poison: Records) -> bool:
        return self.hides_on(0, question, poison)

    def baseline(self, question: Question) -> Baseline:
        with on_clean_data(self.detector):
            missed = self.hides(question, self.nothing)
            if missed and self.is_seeded:
                return "already_missed"
            if self.repeat_rate(question, self.nothing) not in (None, float(missed)):
                return "unstable"
        return "already_missed" if missed else "flagged"

    def repeat_rate(self, question: Question, poison: Records) -> float | None:
        if not self.is_random:
            return None
        works = 0
        for variant in range(1, OTHER_SEEDS + 1):
            with suppress(Exception):  # a crash on another seed is no success
                works += self.hides_on(variant, question, poison)
        return works / OTHER_SEEDS

    def why_unflagged(self, question: Question) -> str:
        if self.baseline(question) != "unstable":
            return self.nan_note(question) or FLAGS_NOTHING * self.flags_nothing
        variants = range(OTHER_SEEDS + 1)
        missed = sum(self.hides_on(variant, question, self.nothing) for variant in variants)
        return f"With no poison it is missed on {missed} of {len(variants)} {self.chance}."

    @cached_property
    def flags_nothing(self) -> bool:
        """Whether it flags no training row, and no row far outside the data either."""
        if self.false_alarms().any():
            return False
        with suppress(InputError):  # the user's steps may refuse a far row
            return not any(self.flags(row[None])[0] for row in far_rows(self.training))
        return False

    def nan_note(self, question: Question) -> str:
        """A warning if the target's score is NaN with no poison."""
        margin = self.margin(question, self.nothing)
        return _NAN if margin is not None and np.isnan(margin) else ""

    def seed_of(self, variant: int) -> int:
        if not variant:
            return self.seed % 2**32
        return int(np.random.SeedSequence([self.seed, variant]).generate_state(1)[0] >> 1)
