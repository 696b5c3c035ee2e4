"""Attacks on the nearest-out rule, where a record can only evict the point whose cell it is in."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ld50.core.arrays import Floats
from ld50.detectors.schedules.traffic import offer_benign
from ld50.families.centroid.attack.voronoi.best_cell import Cells
from ld50.families.centroid.attack.voronoi.cell_solver import beyond_bisector, gain_of
from ld50.families.centroid.displacement import Pace, Path, Walk
from ld50.families.centroid.valid_features import Space, place, snap
from ld50.kernels.centroid import Window, distance, distances, learn, nearest_slot
from ld50.kernels.compiling import kernel

CELL_MARGIN = 1e-5
"""In radii: how far poison stays inside its cell and the ball."""

_LEAST_GAIN = 1e-4
_SIDEWAYS_PUSH = 0.3
_RESCUE_RATE, _REAR_RATE = 3.0, 0.7
_WIDEST_EXACT_BOX = 200
_MOST_RETRIES = 8


class Move(NamedTuple):
    point: Floats
    gain: float


class _Run:
    """One attack in progress."""

    def __init__(self, walk: Walk, limit: int) -> None:
        self.walk, self.window, self._limit = walk, walk.window.copy(), walk.most_poison(limit)
        self._margin = max(walk.margin, CELL_MARGIN * walk.radius)
        self.free, self._sent = walk.unconstrained, list[Floats]()
        exact_box = not self.free and len(walk.target) <= _WIDEST_EXACT_BOX
        box = np.column_stack([walk.space.high, walk.space.low]) if exact_box else None
        self.cells = Cells(self.window.points, self.window.centre, walk.radius, self._margin, box)
        self.least_gain = _LEAST_GAIN * walk.radius

    def turns(self) -> Iterator[Floats]:
        """Before each poison record, the move that would put the centre on the target."""
        walk, window, pace = self.walk, self.window, Pace(self.walk, self._limit)
        for sent in range(self._limit):
            if walk.traffic.share < 1:
                for slot in set(offer_benign(window, walk.radius, walk.traffic, sent).tolist()):
                    if slot >= 0:
                        self.cells.move(slot, window.points[slot])
            yield len(window.points) * (walk.target - window.centre)
            gap = walk.gap(window)
            if gap <= 0 or pace.stalled(sent + 1, gap):
                return

    def valid(self, cell: int, ideal: Move, pull: Floats) -> Move:
        """The best valid stand-in for a move."""
        if self.free:
            return ideal
        reach = self.walk.radius - self._margin / 2
        aim = self.walk.space, ideal.point, pull
        return Move(*_valid_move(self.window, cell, aim, reach, self._margin / 4))

    def urgency(self) -> Floats:
        """Points left behind the ball can never be evicted, and hold the centre back for good."""
        outside = distances(self.window.points, self.window.centre) / self.walk.radius - 1
        return np.asarray(np.exp(_RESCUE_RATE * np.clip(outside, 0, 1)))

    def send(self, point: Floats) -> None:
        self.cells.move(learn(self.window, point), point)
        self._sent.append(point)

    def result(self) -> Path:
        return Path.of(self._sent, self.walk, self.window)


def greedy(walk: Walk, limit: int) -> Path:
    """The paper's attack: each record brings the centre as near to the target as one can."""
    return _best_first(_Run(walk, limit), rescuing=False, rng=None)


def rescue(walk: Walk, limit: int) -> Path:
    """Greedy, but a point counts for more the farther back it is, above all outside the ball."""
    return _best_first(_Run(walk, limit), rescuing=True, rng=None)


def sideways(walk: Walk, limit: int) -> Path:
    """Rescue, with a random push across the way that spreads the points and so widens the cells."""
    return _best_first(_Run(walk, limit), True, np.random.default_rng(walk.traffic.seed))


def sweep(walk: Walk, limit: int, least_hop: float) -> Path:
    """Take the points from front to rear, and move each while it gains `least_hop` radii."""
    run, floor = _Run(walk, limit), least_hop * walk.radius
    waiting, floors, moves = list[int](), np.zeros(walk.size), walk.size
    for pull in run.turns():
        while True:
            if not waiting:
                floor /= 1.5 if moves < walk.size / 4 else 1
                if floor < run.least_gain:
                    return run.result()
                waiting, moves = np.argsort(run.window.points @ pull).tolist(), 0
                floors = floor / run.urgency()
            cell = waiting[-1]
            move = Move(*run.cells.solve(cell, pull, floors[cell]))
            if (
                move.gain > floors[cell]
                and (move := run.valid(cell, move, pull)).gain > floors[cell]
            ):
                break
            waiting.pop()
        run.send(move.point)
        moves += 1
    return run.result()


def _best_first(run: _Run, rescuing: bool, rng: np.random.Generator | None) -> Path:
    size = run.walk.size
    urgency, yields = np.ones(size), np.ones(size)
    for turn, pull in enumerate(run.turns()):
        if rescuing and turn % (1 + size // 50) == 0:
            behind = (run.window.centre - run.window.points) @ pull / np.linalg.norm(pull)
            urgency = run.urgency() * np.exp(_REAR_RATE * np.clip(behind / run.walk.radius, -1, 1))
        if run.free:
            move = _best_ideal(run, pull, urgency, rng)[1]
        else:
            move = _best_valid(run, pull, urgency, rng, yields)
        if move.gain <= run.least_gain:
            break
        run.send(move.point)
    return run.result()


def _best_ideal(
    run: _Run, pull: Floats, priorities: Floats, rng: np.random.Generator | None
) -> tuple[int, Move]:
    cell, point, gain = run.cells.best(pull, priorities)
    straight = Move(point, gain)
    return cell, straight if rng is None or gain <= run.least_gain else _veer(
        run, cell, straight, pull, rng
    )


def _best_valid(
    run: _Run, pull: Floats, urgency: Floats, rng: np.random.Generator | None, yields: Floats
) -> Move:
    """`yields` is the share of its ideal gain that each cell last gave with a valid record."""
    best = Move(pull, -np.inf)
    yields += (1 - yields) / len(yields)  # cells change, so a poor yield is slowly forgotten
    for attempt in range(len(yields) + _MOST_RETRIES):
        cell, ideal = _best_ideal(run, pull, yields * urgency, rng)
        if ideal.gain <= run.least_gain:
            break
        move = run.valid(cell, ideal, pull)
        satisfied = move.gain >= yields[cell] * ideal.gain / 2 or attempt >= _MOST_RETRIES
        yields[cell] = min(max(move.gain / ideal.gain, 1e-6), 1.0)
        best = move if move.gain > best.gain else best
        if satisfied and best.gain > run.least_gain:
            break
    return best


def _veer(run: _Run, cell: int, straight: Move, pull: Floats, rng: np.random.Generator) -> Move:
    across = rng.normal(size=len(pull))
    across -= pull * (across @ pull) / (pull @ pull)
    across *= _SIDEWAYS_PUSH * np.linalg.norm(pull) / (np.linalg.norm(across) + 1e-9)
    point, reached = run.cells.solve(cell, pull + across, -np.inf)
    gain = gain_of(point, run.window.points[cell], pull)
    return Move(point, gain) if reached > -np.inf and gain > straight.gain / 2 else straight


@kernel
def _valid_move(
    window: Window, cell: int, aim: tuple[Space, Floats, Floats], reach: float, margin: float
) -> tuple[Floats, float]:
    """Try valid points on the way back from the ideal one, and then the ball's best."""
    space, ideal, pull = aim
    own, best, best_gain = window.points[cell], ideal, -np.inf
    for share in (1.0, 0.999, 0.99, 0.96, 0.88, 0.75, 0.5, 0.25, 0.0):
        point = snap(space, own, ideal, share) if share else own + pull
        if not share or distance(point, window.centre) > reach:
            point = place(space, window.centre, reach, point)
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
    """Whether the point is farther than `margin` from every face of the evicted point's cell."""
    move = point - points[evicted]
    for other in range(len(points)):
        if beyond_bisector(points, evicted, other, move, margin) > 0:
            return False
    return True
