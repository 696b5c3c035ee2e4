"""Copies of the target: the attack that anyone would try first."""

from ld50.core.contract import Question, Trial
from ld50.routes.search import Series, first_of, search


def copies(question: Question) -> Series:
    """Where the target itself is not a valid record, the nearest valid one is copied."""
    return first_of(question, question.target[None])


def offer_copies(trial: Trial) -> bool:
    return search(trial, "copies", copies(trial.question), climb=True)
