"""Copies of the target: the attack that anyone would try first."""

from ld50.core.contract import Trial
from ld50.core.records import Training
from ld50.routes.search import search


def offer_copies(trial: Trial, training: Training) -> bool:
    """Where the target itself is not a valid record, the nearest valid one is copied."""
    valid, target = trial.question.valid, trial.question.target
    return search(trial, "copies", lambda count: valid.records(target, count), climb=True)
