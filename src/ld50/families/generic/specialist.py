"""What is known about one class of detector, beyond what refits show."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ld50.core.contract import Question, Trial
from ld50.core.findings import Bound
from ld50.detectors.inductive import BatchSubject, InductiveSubject
from ld50.detectors.pipelines import Traits, traits


class Specialist(ABC):
    """A proof, a route or both. Add the class to `SPECIALISTS` in `family.py`."""

    def __init__(self, subject: BatchSubject) -> None:
        self.subject, self.training = subject, subject.training
        self.model: Any = subject.clean.model
        """The last step, fitted on the clean data."""

    @classmethod
    @abstractmethod
    def handles(cls, model: Any) -> bool:
        """Given the fitted last step. Match the exact class: a subclass may decide otherwise."""

    def prove(self, question: Question) -> Bound | None:
        return None

    def attack(self, trial: Trial) -> None:  # noqa: B027
        """Runs before the routes that every detector gets, which then need only beat it."""

    @property
    def traits(self) -> Traits:
        return traits(self.subject.clean.steps, self.training.schema)

    def scaling_is_fixed(self, question: Question) -> bool:
        """Whether no valid poison changes how the clean rows and the target are transformed."""
        inductive = isinstance(self.subject, InductiveSubject)
        fitted_on = self.training.rows[0] if inductive else question.target
        return self.traits.stays_fixed(self.training, question.valid, fitted_on)

    def has_new_categories(self, question: Question) -> bool:
        """Whether poison may hold a category that no training row has."""
        seen, valid = self.training.seen_categories, question.valid.categories
        return not all(np.isin(valid[column], seen[column]).all() for column in seen)
