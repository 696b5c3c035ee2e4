"""Choosing the targets among the candidates."""

import numpy as np
import pandas as pd

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.distinct import distinct_rows
from ld50.core.problem import Deployment
from ld50.core.records import Target
from ld50.core.results.report import Selection
from ld50.data.labels import plain
from ld50.data.split import Candidates


def choose(
    candidates: Candidates, deployment: Deployment, most: int | None, seed: int
) -> tuple[list[Target], Selection]:
    """Choose the targets, and count what became of the other candidates.

    Given targets are all chosen. Otherwise, up to `most` distinct flagged rows are drawn, evenly
    over the labels.
    """
    if candidates.origin == "given":
        everything = range(len(candidates.rows))
        selection = Selection(origin="given", candidates=len(everything), chosen=len(everything))
        return [_target(candidates, place) for place in everything], selection
    own = candidates.origin == "flagged"
    pool = np.flatnonzero(deployment.false_alarms) if own else np.arange(len(candidates.rows))
    distinct = pool[distinct_rows(candidates.rows[pool])[0]]
    order = _classes_in_turn(candidates, np.random.default_rng(seed).permutation(distinct))
    wanted = len(order) if most is None else most
    flags = (
        np.ones(len(order), bool) if own else _examine(deployment, candidates.rows[order], wanted)
    )
    flagged = _classes_in_turn(candidates, order[: len(flags)][flags])
    chosen = np.sort(flagged[:wanted])
    selection = Selection(
        origin=candidates.origin,
        candidates=len(pool),
        chosen=len(chosen),
        repeated=len(pool) - len(distinct),
        already_missed=len(flags) - len(flagged),
        left_out=len(flagged) - len(chosen),
        unexamined=len(order) - len(flags),
    )
    return [_target(candidates, place) for place in chosen.tolist()], selection


def _examine(deployment: Deployment, rows: Floats, wanted: int) -> Mask:
    """Ask the detector about the rows. If each takes a refit, stop once `wanted` are flagged."""
    flags, cheaply = np.zeros(0, bool), deployment.detector.flags_cheaply
    while len(flags) < len(rows) and (cheaply or flags.sum() < wanted):
        batch = len(rows) if cheaply else wanted - int(flags.sum())
        flags = np.r_[flags, deployment.flags(rows[len(flags) : len(flags) + batch])]
    return flags


def _classes_in_turn(candidates: Candidates, places: Ints) -> Ints:
    """Reorder the places so that the labels take turns."""
    if candidates.labels is None:
        return places
    turns = pd.Series(places).groupby(pd.factorize(candidates.labels[places])[0]).cumcount()
    return places[np.argsort(turns.to_numpy(), kind="stable")]


def _target(candidates: Candidates, place: int) -> Target:
    position = int(candidates.positions[place])
    return Target(
        row=candidates.rows[place],
        name=f"row {candidates.names[position]}",
        position=position,
        label=None if candidates.labels is None else plain(candidates.labels[place]),
        in_training=candidates.origin == "flagged",
    )
