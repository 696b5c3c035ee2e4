"""Attacking the options of `harden` on groups of known attacks."""

from collections.abc import Callable
from dataclasses import replace
from math import floor
from typing import Any

import numpy as np

from ld50.core.errors import InputError
from ld50.core.groups import Group
from ld50.core.problem import Deployment
from ld50.core.results.report import Report
from ld50.data.split import Candidates
from ld50.engine.audit import run_audit
from ld50.engine.groups.choosing import choose_groups
from ld50.engine.prepare import AuditPlan

_MOST_ROWS = 1000
"""Of each group."""
_TRIED_FOR_EACH = 10
"""So many groups are drawn for each that is wanted, since some have no flagged row."""


class AttackedGroups:
    """Some groups, each with the share of its rows that the attacker may leave flagged.

    That share is set on the unchanged detector. So no option gains by losing a group's weak rows.
    """

    def __init__(
        self, candidates: Candidates, own: Deployment, hide: float, most: int | None, seed: int
    ) -> None:
        origin: Any = "flagged" if candidates.origin == "flagged" else "label"
        drawn, _ = choose_groups(
            replace(candidates, origin=origin),
            own,
            hide,
            most and _TRIED_FOR_EACH * most,
            seed,
        )
        groups = [group for group in drawn if isinstance(group, Group) and group.size]
        if not groups:
            raise InputError("The detector flags no row of any group: there is no dose to raise.")
        rng, self._hide = np.random.default_rng(seed), hide
        self._rows, self._names, self._spared = [], list[str](), list[float]()
        for group in (groups[place] for place in np.sort(rng.permutation(len(groups))[:most])):
            rows, share = group.all_rows, (group.size - group.needed) / len(group.examined)
            if group.in_training:  # the rows that are not flagged are trusted, and learned
                rows, share = group.rows.repeat(group.counts, 0), 1 - group.needed / group.size
            self._rows.append(rows[np.sort(rng.permutation(len(rows))[:_MOST_ROWS])])
            self._names += [group.name] * len(self._rows[-1])
            self._spared.append(share)

    def audit(self, plan_for: Callable[..., AuditPlan], most: int | None) -> Report:
        """Attack the first groups on one option. `plan_for` takes rows, and `audit`'s keywords."""
        rows = np.vstack(self._rows[:most])
        plan, groups = plan_for(rows, groups=self._names[: len(rows)], hide=self._hide), []
        for group, spared in zip(plan.targets, self._spared[:most], strict=True):
            assert isinstance(group, Group)
            needed = max(group.size - floor(spared * len(group.examined) + 1e-9), 0)
            groups.append(replace(group, hide=needed / max(group.size, 1)))
        return run_audit(replace(plan, targets=list(groups), recall_curves=False))
