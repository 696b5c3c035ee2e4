"""Attacks on nearest-out, where a record evicts the window point whose Voronoi cell holds it.

A point whose cell no longer meets the ball is immune: it holds the centre back for good. The
paper's greedy attack leaves many such points in few dimensions, and the others avoid that.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats
from ld50.detectors.schedules.traffic import offer_benign
from ld50.families.centroid.attack.voronoi.best_cell import VoronoiCells
from ld50.families.centroid.attack.voronoi.cell_solver import beyond_bisector, gain_of
from ld50.families.centroid.displacement import DisplacementTask, PoisonPlan, StallCheck
from ld50.families.centroid.valid_features import ValidFeatures, project_into_ball, snap
from ld50.kernels.centroid import Window, distance, distances, learn, nearest_slot
from ld50.kernels.compiling import kernel

CELL_MARGIN = 1e-5
"""In radii: how far poison stays inside its cell and the ball."""

_LEAST_GAIN = 1e-4  # in radii
_SIDEWAYS_PUSH = 0.3  # as a share of the pull
_RESCUE_RATE, _REAR_RATE = 3.0, 0.7  # log priority per radius outside the ball, and behind
_WIDEST_EXACT_BOX = 200  # features
_MOST_RETRIES = 8


class _Move(NamedTuple):
    point: Floats
    gain: float


class _Simulation:
    """A copy of the window under attack, with its Voronoi cells."""

    def __init__(self, task: DisplacementTask, limit: int) -> None:
        self.task, self.window, self._limit = task, task.window.copy(), task.most_poison(limit)
        self._margin = max(task.margin, CELL_MARGIN * task.radius)
        self.free, self._sent = task.unconstrained, list[Floats]()
        exact_box = not self.free and len(task.target) <= _WIDEST_EXACT_BOX
        box = np.column_stack([task.domain.high, task.domain.low]) if exact_box else None
        self.cells = VoronoiCells(
            self.window.points, self.window.centre, task.radius, self._margin, box
        )
        self.least_gain = _LEAST_GAIN * task.radius

    def turns(self) -> Iterator[Floats]:
        """Let benign records arrive and yield the pull, once for each poison record to send."""
        task, window, progress = self.task, self.window, StallCheck(self.task, self._limit)
        for sent in range(self._limit):
            if task.traffic.share < 1:
                for slot in set(offer_benign(window, task.radius, task.traffic, sent).tolist()):
                    if slot >= 0:
                        self.cells.move(slot, window.points[slot])
            yield task.pull(window)
            gap = task.remaining(window)
            if gap <= 0 or progress.stalled(sent + 1, gap):
                return

    def valid(self, cell: int, ideal: _Move, pull: Floats) -> _Move:
        """Give the best valid stand-in for a move."""
        if self.free:
            return ideal
        reach = self.task.radius - self._margin / 2
        aim = self.task.domain, ideal.point, pull
        return _Move(*_valid_move(self.window, cell, aim, reach, self._margin / 4))

    def urgency(self) -> Floats:
        """Weigh each point by how far outside the ball it is, and so how soon it is immune."""
        outside = distances(self.window.points, self.window.centre) / self.task.radius - 1
        return np.asarray(np.exp(_RESCUE_RATE * np.clip(outside, 0, 1)))

    def send(self, point: Floats) -> None:
        """Let the window learn a poison point."""
        self.cells.move(learn(self.window, point), point)
        self._sent.append(point)

    def result(self) -> PoisonPlan:
        """Give the points sent so far."""
        return PoisonPlan.of(self._sent, self.task, self.window)


def greedy(task: DisplacementTask, limit: int) -> PoisonPlan:
    """Plan the paper's attack: each record brings the centre as near to the target as one can."""
    return _best_first(_Simulation(task, limit), rescuing=False, rng=None)


def rescue(task: DisplacementTask, limit: int) -> PoisonPlan:
    """Plan as `greedy` does, but prefer to evict rear points, above all those outside the ball."""
    return _best_first(_Simulation(task, limit), rescuing=True, rng=None)


def sideways(task: DisplacementTask, limit: int) -> PoisonPlan:
    """Plan as `rescue` does, with random sideways moves that spread the points and widen cells."""
    return _best_first(_Simulation(task, limit), True, np.random.default_rng(task.traffic.seed))


def sweep(task: DisplacementTask, limit: int, least_step: float) -> PoisonPlan:
    """Take the points from front to rear, and move each while it gains `least_step` radii."""
    run, floor = _Simulation(task, limit), least_step * task.radius
    waiting, floors, moves = list[int](), np.zeros(task.size), task.size
    for pull in run.turns():
        while True:
            if not waiting:
                floor /= 1.5 if moves < task.size / 4 else 1
                if floor < run.least_gain:
                    return run.result()
                waiting, moves = np.argsort(run.window.points @ pull).tolist(), 0
                floors = floor / run.urgency()
            cell = waiting[-1]
            move = _Move(*run.cells.solve(cell, pull, floors[cell]))
            if move.gain > floors[cell]:
                move = run.valid(cell, move, pull)
            if move.gain > floors[cell]:
                break
            waiting.pop()
        run.send(move.point)
        moves += 1
    return run.result()


def _best_first(run: _Simulation, rescuing: bool, rng: np.random.Generator | None) -> PoisonPlan:
    """Keep sending the move with the largest gain, weighted by urgency if `rescuing`."""
    size = run.task.size
    urgency, efficiency = np.ones(size), np.ones(size)
    for turn, pull in enumerate(run.turns()):
        if rescuing and turn % (1 + size // 50) == 0:
            behind = (run.window.centre - run.window.points) @ pull / np.linalg.norm(pull)
            urgency = run.urgency() * np.exp(_REAR_RATE * np.clip(behind / run.task.radius, -1, 1))
        if run.free:
            move = _best_ideal(run, pull, urgency, rng)[1]
        else:
            move = _best_valid(run, pull, urgency, rng, efficiency)
        if move.gain <= run.least_gain:
            break
        run.send(move.point)
    return run.result()


def _best_ideal(
    run: _Simulation, pull: Floats, priorities: Floats, rng: np.random.Generator | None
) -> tuple[int, _Move]:
    """Give the best cell and its move, valid or not. With `rng`, turn the move aside at random."""
    cell, point, gain = run.cells.best(pull, priorities)
    straight = _Move(point, gain)
    if rng is None or gain <= run.least_gain:
        return cell, straight
    across = rng.normal(size=len(pull))
    across -= pull * (across @ pull) / (pull @ pull)
    across *= _SIDEWAYS_PUSH * np.linalg.norm(pull) / (np.linalg.norm(across) + 1e-9)
    point, reached = run.cells.solve(cell, pull + across, -np.inf)
    gain = gain_of(point, run.window.points[cell], pull)
    return cell, _Move(point, gain) if reached > -np.inf and gain > straight.gain / 2 else straight


def _best_valid(
    run: _Simulation,
    pull: Floats,
    urgency: Floats,
    rng: np.random.Generator | None,
    efficiency: Floats,
) -> _Move:
    """Give the best valid move that a few tries find.

    `efficiency` is the share of its ideal gain that each cell last gave with a valid record.
    """
    best = _Move(pull, -np.inf)
    efficiency += (1 - efficiency) / len(efficiency)  # cells change, so old losses are forgotten
    for attempt in range(len(efficiency) + _MOST_RETRIES):
        cell, ideal = _best_ideal(run, pull, efficiency * urgency, rng)
        if ideal.gain <= run.least_gain:
            break
        move = run.valid(cell, ideal, pull)
        satisfied = move.gain >= efficiency[cell] * ideal.gain / 2 or attempt >= _MOST_RETRIES
        efficiency[cell] = min(max(move.gain / ideal.gain, 1e-6), 1.0)
        best = move if move.gain > best.gain else best
        if satisfied and best.gain > run.least_gain:
            break
    return best


@kernel
def _valid_move(
    window: Window,
    cell: int,
    aim: tuple[ValidFeatures, Floats, Floats],
    reach: float,
    margin: float,
) -> tuple[Floats, float]:
    """Try valid points on the way back from the ideal one, and then the ball's best."""
    domain, ideal, pull = aim
    own, best, best_gain = window.points[cell], ideal, -np.inf
    for share in (1.0, 0.999, 0.99, 0.96, 0.88, 0.75, 0.5, 0.25, 0.0):
        point = snap(domain, own, ideal, share) if share else own + pull
        if not share or distance(point, window.centre) > reach:
            point = project_into_ball(domain, window.centre, reach, point)
        if distance(point, window.centre) <= reach:
            evicted = nearest_slot(window.points, point)
            gain = gain_of(point, window.points[evicted], pull)
            if gain > best_gain and is_clear(window.points, point, evicted, margin):
                best, best_gain = point, gain
                if evicted == cell and gain > 0.9 * gain_of(ideal, own, pull):
                    break
    return best, best_gain


@kernel
def is_clear(points: Floats, point: Floats, evicted: int, margin: float) -> bool:
    """Say whether the point is over `margin` inside every face of the evicted point's cell."""
    move = point - points[evicted]
    for other in range(len(points)):
        if beyond_bisector(points, evicted, other, move, margin) > 0:
            return False
    return True
