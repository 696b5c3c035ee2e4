"""One question about a DBSCAN: its attacks, its proof and the paper's estimates."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.contract import Case, Question, Remarks, Scene, Trial
from ld50.core.findings import Proof
from ld50.core.records import Records
from ld50.families.dbscan.crossing import NEVER
from ld50.families.dbscan.detours import Detours
from ld50.families.dbscan.estimates import Estimates
from ld50.families.dbscan.geometry import Geometry
from ld50.families.dbscan.proof import JoinProof, empty_space_dose, unflagged_bound
from ld50.families.dbscan.strides import stride_bound
from ld50.families.dbscan.subject import DbscanSubject, added_target
from ld50.families.dbscan.view import View
from ld50.routes.copies import copies
from ld50.routes.search import search
from ld50.routes.stretch import far_corner, offer_corner, offer_stretch

_REPLANS = 3
_MOVING_REACH = 0.995
_SHORTER_HOPS = (0.9, 0.7, 0.45)


class DbscanCase(Case):
    def __init__(
        self, subject: DbscanSubject, estimates: Estimates, detours: Detours, question: Question
    ) -> None:
        self._subject, self._estimates, self._detours = subject, estimates, detours
        self._question, self._geometries = question, subject.geometries
        self._nothing = Records.of(question.valid.schema, [])
        self._view = self._view_with(self._nothing)
        self._immovable = self._geometries.traits.stays_fixed(
            self._geometries.training, question.valid, question.target
        )

    def attack(self, trial: Trial) -> None:
        if self._immovable:
            self._plan_in_place(trial)
            return
        training = self._geometries.training
        offer_stretch(trial, training)
        if trial.limit < 1:
            return
        self._plan_as_the_space_moves(trial, self._nothing)
        self._retreat(trial, self._view)
        search(trial, "copies", copies(trial.question))
        offer_corner(trial, training)
        if stretch := self._most_useful_stretch(trial):
            self._plan_as_the_space_moves(trial, stretch)

    def prove(self, enough: int | None) -> Proof | None:
        if not self._immovable:
            return None
        bound = self._quick_bound
        if self._question.goal == "join" and enough is not None and _near(bound) < enough:
            bound = max(bound, self._join_proof.refined(enough))
        assumptions = [
            "DBSCAN is fitted on the data, the poison and the target, in any order.",
            "No feature exceeds 1e150, beyond which distances overflow.",
        ]
        if self._view.geometry.steps is not None:
            assumptions.append("No valid record changes what the preprocessing learns.")
        return Proof(
            name="shells" if self._question.goal == "join" else "fullest ball",
            at_least=self._question.threat.planned_budget + 1 if bound >= NEVER else max(bound, 1),
            assumptions=tuple(assumptions),
            impossible=bound >= NEVER,
        )

    def remarks(self, poison: Records | None) -> Remarks:
        notes = []
        if self._immovable and self._quick_bound >= NEVER:
            notes.append(
                "No valid record comes within eps of the target."
                if self._view.out_of_reach or self._question.goal == "unflagged"
                else "No chain of valid records, each within eps of the next, leads to the goal."
            )
        figures = self._estimates.figures(self._view.geometry, self._question)
        return Remarks(figures=figures, notes=tuple(notes))

    def scene(self, poison: Records) -> Scene:
        geometry = self._geometries.with_records(added_target(self._question) + poison)
        # A spread of rows is enough for a picture, and the features may be far wider than they.
        rows = self._geometries.training.rows
        rows = rows[:: 1 + rows.size // 2_000_000]
        return Scene(
            kind="stacks",
            data=geometry.embed(rows) * geometry.scale,
            target=geometry.embed(self._question.target[None])[0] * geometry.scale,
            path=geometry.embed(poison.rows) * geometry.scale,
            counts=poison.counts.tolist(),
            radius=geometry.eps,
        )

    def _view_with(self, poison: Records) -> View:
        question = self._question
        geometry: Geometry = self._geometries.with_records(added_target(question) + poison)
        destination = self._subject.destination(geometry, question.cluster)
        return View(self._geometries, geometry, destination, question)

    @cached_property
    def _join_proof(self) -> JoinProof:
        return JoinProof(self._view.surveyor, self._view.survey, self._view.nearest_valid)

    @cached_property
    def _fullest_ball(self) -> tuple[int, Floats]:
        view = self._view
        return unflagged_bound(view.surveyor, view.survey, view.nearest_valid)

    @cached_property
    def _quick_bound(self) -> int:
        if self._view.out_of_reach:
            return NEVER
        if self._question.goal == "unflagged":
            return self._fullest_ball[0]
        view = self._view
        if view.gap == np.inf:
            return NEVER
        whole = view.whole_axes
        by_strides = stride_bound(view.surveyor, view.survey, whole) if whole.any() else 0
        return max(self._join_proof.quick, by_strides)

    def _plan_in_place(self, trial: Trial) -> None:
        budget, view = self._question.threat.planned_budget, self._view
        route = "bridge" if self._question.goal == "join" else "own cluster"
        if self._quick_bound > budget:
            trial.offer(route, None, "the proof rules it out", searched=budget)
            return
        self._offer_plans(trial, view, view.safe_reach)
        if view.has_exact_ties and trial.limit >= self._quick_bound:
            self._offer_plans(trial, view, view.tie_reach)
        self._retreat(trial, view)
        if trial.best is None:
            trial.offer(route, None, searched=budget)

    def _plan_as_the_space_moves(self, trial: Trial, stretch: Records) -> None:
        """The poison moves the scaler, so plan again in the space that the last plan made."""
        poison: Records | None = stretch
        for _ in range(_REPLANS):
            if poison is None or trial.limit <= len(stretch):
                return
            view = self._view_with(poison) if len(poison) else self._view
            poison = self._offer_plans(trial, view, view.safe_reach * _MOVING_REACH, stretch)

    def _most_useful_stretch(self, trial: Trial) -> Records | None:
        """Copies of a far corner shrink the gap that a bridge must then cross."""
        question, training = self._question, self._geometries.training
        corner = far_corner(question, training, np.flatnonzero(~training.schema.categorical))
        alpha, best, least = self._view.geometry.alpha, None, trial.limit + 1
        count = 1
        while question.goal == "join" and count < least:
            stretch = question.valid.records(corner, count)
            gap = np.inf if stretch is None else self._view_with(stretch).gap
            if gap < np.inf and count + empty_space_dose(gap, alpha) < least:
                best, least = stretch, count + empty_space_dose(gap, alpha)
            count *= 3
        return best

    def _retreat(self, trial: Trial, view: View) -> None:
        """Shorter hops, for records that cannot sit just where they were planned."""
        budget = self._question.threat.planned_budget
        moves = not (self._immovable and self._question.threat.duplicates)
        for share in _SHORTER_HOPS if moves else ():
            if trial.limit == budget:
                self._offer_plans(trial, view, view.safe_reach * share)

    def _offer_plans(
        self, trial: Trial, view: View, reach: float, stretch: Records | None = None
    ) -> Records | None:
        """Each plan, after the `stretch`. Returns the last, whether or not it worked."""
        last, threat = None, self._question.threat
        # Where the space moves, more records might move it in ways that no plan foresees.
        searched = threat.planned_budget if self._immovable else threat.refit_budget
        for name, plan in self._plans(trial, view, reach):
            route = f"stretch and {name}" if stretch else name
            poison = stretch + plan if stretch and plan is not None else plan
            if poison is None or len(poison) > threat.planned_budget:
                trial.offer(route, None, searched=searched)
                continue
            if len(poison) <= trial.limit:
                trial.offer(route, poison)
            last = poison
        return last

    def _plans(
        self, trial: Trial, view: View, reach: float
    ) -> Iterator[tuple[str, Records | None]]:
        enough = _near(self._quick_bound) if self._immovable else 1
        if self._question.goal == "unflagged":
            planner = view.planner(reach)
            yield "own cluster", planner.own_cluster()
            if trial.limit >= enough:
                hint = self._fullest_ball[1] if view is self._view else None
                if shifted := planner.shifted_cluster(hint):
                    yield "bridge", shifted
            return
        if view.gap > 3 * self._question.threat.planned_budget / max(view.geometry.alpha, 3) + 3:
            yield "bridge", None
        else:
            dense = self._join_proof.dense_places() if view is self._view else None
            bridges = view.planner(reach).bridges(dense, enough, trial.limit)
            yield "bridge", next(bridges)
            yield from (("bent bridge", poison) for poison in bridges if poison)
        may_detour = self._question.cluster is not None and trial.limit >= enough
        if may_detour and (detour := self._detours.plan(view, reach)):
            yield "through other clusters", detour


def _near(bound: int) -> int:
    """An attack this small is close enough to the bound that neither is worth more search."""
    return max(bound + bound // 128, 1)
