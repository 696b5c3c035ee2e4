"""The adapter of `Partitioned`, and one target's problem for each of its voters."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.effort import Effort
from ld50.core.errors import InputError
from ld50.core.problem import Deployment, Problem
from ld50.core.projection import Projection
from ld50.core.recent import Recent
from ld50.core.records import Training
from ld50.core.row_pool import RowPool
from ld50.core.threat import Threat
from ld50.core.valid import ValidRecords
from ld50.detectors.adapters.defences import Defence, trusted_rows
from ld50.detectors.adapters.inductive import InductiveDetector
from ld50.estimators.near_accepted import as_audited
from ld50.estimators.partitioned import VOTER_SEED, Partitioned
from ld50.estimators.vote_column import without_column


class VoteDetector(Defence, InductiveDetector):
    """Fits the real vote, and gives each voter an adapter of its own."""

    family = "partitioned"
    wrapper = Partitioned

    def examine(self) -> None:
        super().examine()
        self.vote: Partitioned = self.clean_fit.estimator
        schema, by, trusted = self.data.schema, self.vote.by, self.vote.trusted
        self.by = None if by is None else schema.position(str(by))
        """The place of the column that picks the voters."""
        self.view = Projection.of(
            schema, tuple(n for n in range(len(schema.columns)) if n != self.by)
        )
        """The columns that a voter gets."""
        self._parts = self.partition_of(self.data.rows)
        self._trusted = self.view.rows(self.data.rows[:0])
        if trusted is not None:
            trusted = trusted if by is None else without_column(trusted, by)
            self._trusted = trusted_rows(self.view.schema, trusted)
        if None in self.vote.voters_:
            few = "" if by is None else f', since "{by}" has too few values'
            raise InputError(
                f"Some of the {self.vote.partitions} partitions get too few rows{few}. Use fewer "
                "partitions."
            )
        if self.why_in_batch:
            raise InputError(
                f"The vote needs a batch: asked about one row alone, {self.why_in_batch}. "
                "Partitioned takes a detector that judges rows alone, so set its threshold and "
                "scaling in fit."
            )
        self._voters: dict[Any, Deployment] = {}
        self._recorded = Recent[list[RowPool]](2)
        self.libraries = self.voter(0).detector.libraries
        how = "changes each record slightly" if by is None else f'picks each record\'s "{by}"'
        self.notes += (
            f"The attacker knows the hash, and {how} so that it reaches the voter that they "
            "choose.",
        )

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        # A validity function may need the column that a voter does not get.
        threat = self.for_voter(threat).model_copy(update={"valid": None})
        return self.voter(0).detector.alerts(threat)

    def for_voter(self, threat: Threat) -> Threat:
        """Give the threat without its limits on the column that picks the voters."""
        if self.by is None:
            return threat
        by = str(self.vote.by)
        limits = {
            "ranges": {name: limits for name, limits in threat.ranges.items() if name != by},
            "integers": tuple(name for name in threat.integers if name != by),
            "fixed": tuple(name for name in threat.fixed if name != by),
        }
        return threat.model_copy(update=limits)

    def partition_of(self, rows: Floats) -> Ints:
        """Give each row's partition, or -1 for a trusted row."""
        return self.vote.partition_of(self.data.schema.decode(rows))

    def valid_in(self, part: int, valid: ValidRecords) -> ValidRecords:
        """Give the records that can reach a partition. A recorded row cannot be aimed."""
        if not (pool := valid.pool):
            return valid

        def dealt() -> list[RowPool]:
            parts = self.partition_of(pool.rows)
            return [pool.where(parts == each) for each in range(self.vote.partitions)]

        return valid.among(self._recorded.get(pool, dealt)[part])

    def voter(self, part: int) -> Deployment:
        """Give a partition's voter. Voters that have learned the same rows are one."""
        fitted = self.vote.voters_[part]
        if fitted not in self._voters:
            rows = np.vstack([self._trusted, self.view.rows(self.data.rows[self._parts == part])])
            data = Training(self.view.schema, rows)
            with Effort().counting():  # not against the target that happens to come first
                voter = self.adapt_inner(as_audited(self.vote.detector_of(part)), data, VOTER_SEED)
            self._voters[fitted] = Deployment.of(voter)
        return self._voters[fitted]


class VoterProblems:
    """For one target, the voters that flag it and how many of them must turn."""

    def __init__(self, problem: Problem) -> None:
        detector = problem.detector
        assert isinstance(detector, VoteDetector)
        vote = deepcopy(detector.vote) if detector.asking_changes_it else detector.vote
        target = problem.data.schema.decode(problem.target[None])
        votes, nearest_first = vote.votes(target)[0], np.argsort(-vote.decisions(target)[0])
        self.detector, self._problem = detector, problem
        self.flagging: list[int] = nearest_first[votes[nearest_first]].tolist()
        """The partitions of those voters, the nearest to passing the target first."""
        self.to_turn = max(len(self.flagging) - len(votes) // 2, 0)
        self._posed: dict[object, Problem] = {}

    def of(self, part: int) -> Problem:
        """Give the problem of turning one voter. Its adapter is made only now."""
        problem, detector = self._problem, self.detector
        key = part if problem.threat.recorded else detector.vote.voters_[part]
        if key not in self._posed:
            goal = replace(problem.goal, target=detector.view.target(problem.goal.target))
            threat, valid = (
                detector.for_voter(problem.threat),
                detector.valid_in(part, problem.valid),
            )
            valid = valid if detector.by is None else valid.projected(detector.view, threat)
            self._posed[key] = Problem(detector.voter(part), goal, threat, valid)
        return self._posed[key]
