"""Attacks on a hardened centroid, by an attacker who simulates the real detector and adapts."""

from collections.abc import Callable, Iterator
from copy import deepcopy

import numpy as np

from ld50.core.arrays import Floats, thinned
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.core.records import as_runs
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.families.centroid.detector import target_features, traffic_of
from ld50.families.centroid.recorded import useful_rows
from ld50.routes.count_search import offer_not_found

NextRecord = Callable[[OnlineCentroid], Floats]
"""The next record to send, given the detector as it is now."""

_STEPS_A_WINDOW = 50
"""The attacker aims again this often while the centre can move one radius."""
_MOST_ARRIVALS = 3_000_000
"""A push ends after so many records, the benign ones included."""
_JUST_INSIDE = 0.97
"""Benign records move the centre between two looks, and a record beyond the radius is lost."""


def push_routes(evaluator: Evaluator, least: int, gated: bool) -> None:
    """Offer copies of the target, and a push, unless the best attack is near the bound `least`.

    `gated` says that the detector ignores what it rejects, so that copies are of no use.
    """
    for route, next_record in _strategies(evaluator.problem, gated):
        # A gain of under 1% is not worth another pass over the stream.
        if (evaluator.best and evaluator.limit < 1.01 * least - 1) or evaluator.spent:
            return
        _push(evaluator, route, next_record)


def _strategies(problem: Problem, gated: bool) -> Iterator[tuple[str, NextRecord]]:
    """Yield each route's name, and its way to choose the next record."""
    target, valid = target_features(problem), problem.valid
    if not gated:
        yield "copies", lambda detector: valid.snap(problem.target)
    line = useful_rows(problem) if problem.threat.recorded else _along_the_line(problem)
    if not len(line):
        return
    features = problem.detector.clean.features_alone(line)

    def hardest_pull(detector: OnlineCentroid) -> Floats:
        offsets, radius = features - detector.centre_, detector.radius_
        lengths = np.linalg.norm(offsets, axis=1)
        accepted = lengths <= _JUST_INSIDE * radius
        weights = accepted if gated else radius / np.maximum(lengths, radius)
        return np.asarray(line[np.argmax(weights * (offsets @ (target - detector.centre_)))])

    yield "push", hardest_pull


def _along_the_line(problem: Problem) -> Floats:
    """Give valid records from an ordinary one through the target, and some clean rows."""
    valid = problem.valid
    middle = np.where(valid.schema.categorical, problem.target, problem.data.rows.mean(axis=0))
    shares = np.r_[np.linspace(0, 1, 2049), np.geomspace(1, 64, 64)]
    line = valid.snap(middle + shares[:, None] * (problem.target - middle))
    line = np.vstack([line, thinned(problem.data.rows, 1000)])
    return line[valid.admits(line)]


def _push(evaluator: Evaluator, route: str, next_record: NextRecord) -> None:
    """Send records to a copy of the detector until it passes the target, and offer them."""
    problem, detector = evaluator.problem, deepcopy(evaluator.problem.detector.clean.centroid)
    traffic, target = traffic_of(problem), target_features(problem)
    most = min(evaluator.limit, max(1, int(_MOST_ARRIVALS * problem.threat.share)))
    stride = max(1, detector.window_.capacity // _STEPS_A_WINDOW)
    rows, counts, sent = list[Floats](), list[int](), 0

    def remaining() -> float:
        return float(np.linalg.norm(target - detector.centre_) / detector.radius_ - 1)

    while sent < most and remaining() > 0 and not evaluator.spent:
        # The centre moves about 1/N radii a record at most, so this does not pass the goal.
        safe = int(remaining() * detector.window_.capacity * problem.threat.share / 2)
        count = min(max(safe, 1), max(stride, sent // 50), most - sent)
        rows.append(next_record(detector))
        counts.append(count)
        features = np.repeat(problem.detector.clean.features_alone(rows[-1][None]), count, axis=0)
        for block in traffic.mixed(features, sent):
            detector.partial_fit(block)
        sent += count
    if remaining() > 0:
        offer_not_found(evaluator, route, sent)
    else:
        evaluator.offer(route, problem.valid.records(*as_runs(np.array(rows), counts)))
