"""The adapter of `Partitioned`, and one target's problem for each of its voters."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.frozen import FrozenEstimator

from ld50.core.arrays import Floats, Ints
from ld50.core.effort import Effort
from ld50.core.errors import InputError
from ld50.core.problem import Deployment, Problem
from ld50.core.projection import Projection
from ld50.core.records import Training
from ld50.core.threat import Threat
from ld50.detectors.adapters.defences import Defence, trusted_rows
from ld50.detectors.adapters.inductive import InductiveDetector
from ld50.estimators.partitioned import VOTER_SEED, Partitioned
from ld50.estimators.steps import split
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
                f"Some of the {self.vote.partitions} partitions get no row{few}. Use fewer "
                "partitions."
            )
        if self.why_in_batch:
            raise InputError(
                f"The vote needs a batch: asked about one row alone, {self.why_in_batch}. "
                "Partitioned takes a detector that judges rows alone, so set its threshold and "
                "scaling in fit."
            )
        self._voters: dict[Any, Deployment] = {}
        self.libraries = self.voter(0).detector.libraries
        how = "changes each record slightly" if by is None else f'picks each record\'s "{by}"'
        self.notes += (
            f"The attacker knows the hash, and {how} so that it reaches the voter that they "
            "choose.",
        )

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        return self.voter(0).detector.alerts(self.for_voter(threat))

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

    def voter(self, part: int) -> Deployment:
        """Give a partition's voter. Voters that have learned the same rows are one."""
        fitted = self.vote.voters_[part]
        if fitted not in self._voters:
            rows = np.vstack([self._trusted, self.view.rows(self.data.rows[self._parts == part])])
            data = Training(self.view.schema, rows)
            with Effort().counting():  # not against the target that happens to come first
                voter = self.adapt_inner(self._voter_estimator(), data, VOTER_SEED)
            self._voters[fitted] = Deployment.of(voter)
        return self._voters[fitted]

    def _voter_estimator(self) -> Any:
        # Where the target cannot move the preprocessing, a DBSCAN votes as DBSCAN decides.
        steps, last = split(self.vote.detector)
        frozen = all(isinstance(step, FrozenEstimator) for step in steps or ())
        return self.vote.detector if frozen and type(last) is DBSCAN else self.vote.voter_


class VoterProblems:
    """For one target, the voters that flag it and how many of them must turn."""

    def __init__(self, problem: Problem) -> None:
        detector = problem.detector
        assert isinstance(detector, VoteDetector)
        vote = deepcopy(detector.vote) if detector.asking_changes_it else detector.vote
        votes = vote.votes(problem.data.schema.decode(problem.target[None]))[0]
        voters = {part: detector.voter(part) for part in np.flatnonzero(votes).tolist()}
        goal = replace(problem.goal, target=detector.view.target(problem.goal.target))
        threat, valid = detector.for_voter(problem.threat), problem.valid
        if detector.by is not None:
            valid = valid.projected(detector.view, threat)
        problems = {voter: Problem(voter, goal, threat, valid) for voter in voters.values()}
        self.detector = detector
        self.flagging = {part: problems[voter] for part, voter in voters.items()}
        """By partition, the problem of turning each voter that flags the target."""
        self.to_turn = len(voters) - len(votes) // 2
