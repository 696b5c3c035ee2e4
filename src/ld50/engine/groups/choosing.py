"""Making the candidates into groups, and finding which rows of each the detector flags."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ld50.core.arrays import Ints
from ld50.core.distinct import distinct_rows
from ld50.core.groups import Group
from ld50.core.problem import Deployment
from ld50.core.records import Target, Training
from ld50.core.results.report import Selection
from ld50.data.labels import plain
from ld50.data.split import Candidates
from ld50.routes.column_statistics import statistics_of

SAMPLED = 64
"""Of a large group, a detector that needs a pass for each row is asked about so many at a time."""
_MOST_SAMPLES = 8
"""It gets more such samples while it has flagged under half of one."""


def choose_groups(
    candidates: Candidates, deployment: Deployment, hide: float, most: int | None, seed: int
) -> tuple[list[Target], Selection]:
    """Choose the groups: all of given targets, and otherwise up to `most` at random."""
    members = list(places_by_group(candidates))
    if candidates.origin == "flagged":
        members = [places for places in members if deployment.false_alarms[places].any()]
    wanted = None if candidates.origin == "given" else most
    drawn = np.sort(np.random.default_rng(seed).permutation(len(members))[:wanted])
    groups = [_group(candidates, members[place], hide, most is not None) for place in drawn]
    groups = [judged_by(group, deployment) for group in groups]
    return list(groups), Selection(
        origin=candidates.origin,
        candidates=len(members),
        chosen=len(groups),
        left_out=len(members) - len(groups),
        unexamined=sum(len(group.all_rows) - len(group.examined) for group in groups),
    )


def places_by_group(candidates: Candidates) -> Iterator[Ints]:
    """Give each group's places among the candidates. A row with no group is a group of its own."""
    codes = pd.factorize(np.asarray(candidates.groups))[0]
    codes = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
    order = np.argsort(codes, kind="stable")
    return filter(len, np.split(order, np.flatnonzero(np.diff(codes[order])) + 1))


def on_deployment(targets: list[Target], deployment: Deployment) -> list[Target]:
    """Give the targets for another detector or data, which flags other rows of each group."""
    return [judged_by(t, deployment) if isinstance(t, Group) else t for t in targets]


def judged_by(group: Group, deployment: Deployment) -> Group:
    """Give the group with the rows that this detector flags as its judged ones."""
    apart = deployment.asks_apart
    group, everything = replace(group, asked_apart=apart), np.arange(len(group.all_rows))
    samples = [everything]
    if apart and group.may_be_sampled and len(group.judging(everything).judged) > SAMPLED:
        shuffled = np.random.default_rng(deployment.detector.seed).permutation(everything)
        samples = np.array_split(shuffled, -(-len(shuffled) // SAMPLED))[:_MOST_SAMPLES]
    examined = flagged = everything[:0]
    with deployment.detector.asking():
        for sample in samples:
            if len(flagged) < SAMPLED // 2:
                flags = deployment.clean.group_flags(group.judging(sample))
                is_flagged = flags[distinct_rows(group.all_rows[sample])[1]]
                examined, flagged = np.r_[examined, sample], np.r_[flagged, sample[is_flagged]]
    group = replace(group, examined=examined)
    if not len(flagged):
        return group.part(slice(0))
    return highest_first(group.judging(flagged), deployment)


def highest_first(group: Group, deployment: Deployment) -> Group:
    """Sort the judged rows by their scores, or else by how far out they lie."""
    with deployment.detector.asking():
        scores = deployment.clean.group_margins(group)
    if scores is None:
        stats = statistics_of(deployment.data)
        offsets = np.nan_to_num((group.rows - stats.middle) / stats.spread)
        scores = np.linalg.norm(offsets[:, stats.numeric], axis=1)
    return with_typical_row(group.part(np.argsort(-scores, kind="stable")), deployment.data)


def with_typical_row(group: Group, data: Training) -> Group:
    """Make the judged row that is nearest to their medians the group's `row`."""
    rows = group.in_turn
    medians = Training(data.schema, rows).filling
    return replace(group, row=statistics_of(data).nearest(medians, rows))


def _group(candidates: Candidates, places: Ints, hide: float, may_be_sampled: bool) -> Group:
    assert candidates.groups is not None
    name, positions = candidates.groups[places[0]], candidates.positions[places]
    labels = [] if candidates.labels is None else pd.unique(candidates.labels[places])
    label = plain(labels[0]) if len(labels) == 1 else None
    title = name if isinstance(name, str) else f"group {name}"
    return Group.of(
        candidates.rows[places],
        positions,
        hide,
        name=f"row {candidates.names[positions[0]]}" if name is None else title,
        key=name,
        label=None if label == name else label,
        in_training=candidates.origin == "flagged",
        may_be_sampled=may_be_sampled,
    )
