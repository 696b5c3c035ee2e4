"""Which of DBSCAN's lower bounds applies to a question, and what it assumes."""

from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.results.findings import Bound
from ld50.families.dbscan.proof.integer_columns import stride_bound
from ld50.families.dbscan.proof.join import JoinProof, unflagged_bound
from ld50.families.dbscan.proof.shells import NEVER
from ld50.families.dbscan.view import View


class Bounds:
    """They hold only if no valid poison moves the view's geometry. Else they are hints to plans."""

    def __init__(self, view: View) -> None:
        self._view, self._problem = view, view.problem

    def proof(self, enough: int | None) -> Bound:
        bound = self.quick
        if self._problem.goal.name == "join" and enough is not None and near_enough(bound) < enough:
            bound = max(bound, self.join_proof.refined(enough))
        assumptions = [
            "DBSCAN is fitted on the data, the poison and the target, in any order.",
            "No feature exceeds 1e150, beyond which distances overflow.",
        ]
        if self._view.geometry.steps is not None:
            assumptions.append("No valid record changes what the preprocessing learns.")
        return Bound(
            name="shells" if self._problem.goal.name == "join" else "fullest ball",
            at_least=self._problem.threat.planned_budget + 1 if bound >= NEVER else max(bound, 1),
            assumptions=tuple(assumptions),
            impossible=bound >= NEVER,
        )

    @cached_property
    def quick(self) -> int:
        if self._view.out_of_reach:
            return NEVER
        if self._problem.goal.name == "unflagged":
            return self.fullest_ball[0]
        view = self._view
        if view.gap == np.inf:
            return NEVER
        whole = view.whole_axes
        by_strides = stride_bound(view.surveyor, view.survey, whole) if whole.any() else 0
        return max(self.join_proof.quick, by_strides)

    @cached_property
    def join_proof(self) -> JoinProof:
        return JoinProof(self._view.surveyor, self._view.survey, self._view.nearest_valid)

    @cached_property
    def fullest_ball(self) -> tuple[int, Floats]:
        view = self._view
        return unflagged_bound(view.surveyor, view.survey, view.nearest_valid)

    @property
    def notes(self) -> tuple[str, ...]:
        """Why no number of records reaches the goal, if that is so."""
        if self.quick < NEVER:
            return ()
        if self._view.out_of_reach or self._problem.goal.name == "unflagged":
            return ("No valid record comes within eps of the target.",)
        return ("No chain of valid records, each within eps of the next, leads to the goal.",)


def near_enough(bound: int) -> int:
    """An attack this small is close enough to the bound that neither is worth more search."""
    return max(bound, 1) if bound < 100 else bound + bound // 40
