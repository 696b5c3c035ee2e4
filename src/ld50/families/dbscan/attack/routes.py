"""The routes that are tried on a DBSCAN, where poison moves its preprocessing and where not."""

from collections.abc import Iterator

import numpy as np

from ld50.core.evaluator import Evaluator
from ld50.core.records import Records
from ld50.families.dbscan.attack.via_clusters import Detours
from ld50.families.dbscan.proof.bound import Bounds, near_enough
from ld50.families.dbscan.proof.join import empty_space_dose
from ld50.families.dbscan.view import View, Views
from ld50.routes.count_search import SCANNED, search
from ld50.routes.near_target import copies
from ld50.routes.stretch import far_corner, offer_corner, offer_stretch

_REPLANS = 3
_MOVING_REACH = 0.995
_SHORTER_HOPS = (0.9, 0.7, 0.45)


class Portfolio:
    def __init__(self, views: Views, bounds: Bounds, detours: Detours) -> None:
        self._views, self._bounds, self._detours = views, bounds, detours
        self._problem, self._training = views.clean.problem, views.clean.geometries.training

    def attack(self, evaluator: Evaluator) -> None:
        if self._views.immovable:
            self._plan_in_place(evaluator)
            return
        training = self._training
        offer_stretch(evaluator)
        if evaluator.limit < 1:
            return
        self._plan_as_the_space_moves(evaluator, Records.of(training.schema, []))
        self._retreat(evaluator, self._views.clean)
        search(evaluator, "copies", copies(evaluator.problem), climb=evaluator.limit <= SCANNED)
        offer_corner(evaluator)
        if stretch := self._most_useful_stretch(evaluator):
            self._plan_as_the_space_moves(evaluator, stretch)

    def _plan_in_place(self, evaluator: Evaluator) -> None:
        budget, view = self._problem.threat.planned_budget, self._views.clean
        route = "bridge" if self._problem.goal.name == "join" else "own cluster"
        if self._bounds.quick > budget:
            evaluator.offer(route, None, "the proof rules it out", searched=budget)
            return
        self._offer_plans(evaluator, view, view.safe_reach)
        if view.has_exact_ties and evaluator.limit >= self._bounds.quick:
            self._offer_plans(evaluator, view, view.tie_reach)
        self._retreat(evaluator, view)
        if evaluator.best is None:
            evaluator.offer(route, None, searched=budget)

    def _plan_as_the_space_moves(self, evaluator: Evaluator, stretch: Records) -> None:
        """The poison moves the scaler, so plan again in the space that the last plan made."""
        poison: Records | None = stretch
        for _ in range(_REPLANS):
            if poison is None or evaluator.limit <= len(stretch):
                return
            view = self._views.with_poison(poison)
            poison = self._offer_plans(evaluator, view, view.safe_reach * _MOVING_REACH, stretch)

    def _most_useful_stretch(self, evaluator: Evaluator) -> Records | None:
        """Copies of a far corner shrink the gap that a bridge must then cross."""
        problem, training = self._problem, self._training
        corner = far_corner(problem, np.flatnonzero(~training.schema.categorical))
        alpha, best, least = self._views.clean.geometry.alpha, None, evaluator.limit + 1
        count = 1
        while problem.goal.name == "join" and count < least:
            stretch = problem.valid.records(corner, count)
            gap = np.inf if stretch is None else self._views.with_poison(stretch).gap
            if gap < np.inf and count + empty_space_dose(gap, alpha) < least:
                best, least = stretch, count + empty_space_dose(gap, alpha)
            count *= 3
        return best

    def _retreat(self, evaluator: Evaluator, view: View) -> None:
        """Shorter hops if no plan has worked: records may not sit just where they were put."""
        budget = self._problem.threat.planned_budget
        for share in _SHORTER_HOPS:
            if evaluator.limit == budget:
                self._offer_plans(evaluator, view, view.safe_reach * share)

    def _offer_plans(
        self, evaluator: Evaluator, view: View, reach: float, stretch: Records | None = None
    ) -> Records | None:
        """Each plan, after the `stretch`. Returns the last, whether or not it worked."""
        last, threat = None, self._problem.threat
        # Where the space moves, more records might move it in ways that no plan foresees.
        searched = threat.planned_budget if self._views.immovable else threat.refit_budget
        for name, plan in self._plans(evaluator, view, reach):
            route = f"stretch and {name}" if stretch else name
            poison = stretch + plan if stretch and plan is not None else plan
            if poison is None or len(poison) > threat.planned_budget:
                evaluator.offer(route, None, searched=searched)
                continue
            if len(poison) <= evaluator.limit:
                evaluator.offer(route, poison)
            last = poison
        return last

    def _plans(
        self, evaluator: Evaluator, view: View, reach: float
    ) -> Iterator[tuple[str, Records | None]]:
        enough = near_enough(self._bounds.quick) if self._views.immovable else 1
        if self._problem.goal.name == "unflagged":
            planner = view.planner(reach)
            yield "own cluster", planner.own_cluster()
            if evaluator.limit >= enough:
                hint = self._bounds.fullest_ball[1] if view is self._views.clean else None
                if shifted := planner.shifted_cluster(hint):
                    yield "bridge", shifted
            return
        if view.gap > 3 * self._problem.threat.planned_budget / max(view.geometry.alpha, 3) + 3:
            yield "bridge", None
        else:
            dense = self._bounds.join_proof.dense_places() if view is self._views.clean else None
            bridges = view.planner(reach).bridges(dense, enough, evaluator.limit)
            yield "bridge", next(bridges)
            yield from (("bent bridge", poison) for poison in bridges if poison)
        may_detour = self._problem.cluster is not None and evaluator.limit >= enough
        if may_detour and (detour := self._detours.plan(view, reach)):
            yield "through other clusters", detour
