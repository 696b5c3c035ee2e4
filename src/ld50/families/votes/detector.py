"""The family of `Partitioned`: poison aimed at chosen partitions, and the vote's certificate.

Claim. If the majority flags a target by a lead of m voters, its dose is at least the sum of the m
least doses of the voters that flag it. Each of those is at least 1.

Assumptions. None on the detector inside or on the poison's values: preprocessing may be refitted.

Argument. A record's partition depends on its own values alone, and a voter on nothing but its
partition's rows, the trusted ones and a fixed seed. So a record serves one voter only, and m voters
must turn. With doses of 1 this is Levine and Feizi's certificate for partition aggregation.
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.frozen import FrozenEstimator

from ld50.core.arrays import Floats, Ints
from ld50.core.contract import Case, Family, Question, Remarks, Trial
from ld50.core.errors import InputError
from ld50.core.evaluator import Ledger
from ld50.core.findings import Bound, Figure
from ld50.core.records import Records, Training
from ld50.core.threat import Threat
from ld50.detectors.defences import WrapperFamily, has_every_category, trusted_rows
from ld50.detectors.inductive import InductiveSubject
from ld50.engine.registry import family_for
from ld50.estimators.conventions import comes_from, deciding_step
from ld50.estimators.partitioned import VOTER_SEED, Partitioned
from ld50.estimators.steps import SplitPipeline, split
from ld50.families.votes.aiming import Aim
from ld50.routes.copies import copies
from ld50.routes.search import first_of, give_up, search

_ROUTE = "aimed"
_SCOUTED = 2
"""The weakest voters get every route. The others get what worked on those, and plain copies."""


class PartitionFamily(WrapperFamily):
    name = "partitioned"
    wrapper = Partitioned
    subject: InductiveSubject

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        self.subject, self.training = InductiveSubject(detector, training, seed), training
        self.model: Partitioned = self.subject.clean.model
        self._parts, trusted = self.partition_of(training.rows), self.model.trusted
        self._shared = (
            training.rows[:0] if trusted is None else trusted_rows(training.schema, trusted)
        )
        if None in self.model.voters_:
            raise InputError(
                f"Some of the {self.model.partitions} partitions get no row. Use fewer partitions."
            )
        if cause := self.subject.why_in_batch:
            raise InputError(
                f"The vote needs a batch: asked about one row alone, {cause}. Partitioned takes a "
                "detector that judges rows alone, so set its threshold and scaling in fit."
            )
        self._voters: dict[SplitPipeline | None, Family] = {}
        self.provable: set[Family] = set()
        if self.voter(0).subject.mode == "stream":
            raise InputError("Partitioned takes a batch detector. For a stream, use a leash.")
        if comes_from("pyod", deciding_step(self.model.detector)):
            self.libraries = ("pyod",)
        self.notes = (
            self.subject.question_asked,
            "The attacker knows the hash, and changes each record slightly so that it reaches the "
            "voter that they choose.",
        )

    def alerts(self, threat: Threat) -> tuple[str, ...]:
        return self.voter(0).alerts(threat)

    def case(self, question: Question) -> Case:
        return PartitionCase(self, question)

    def partition_of(self, rows: Floats) -> Ints:
        return self.model.partition_of(self.training.schema.decode(rows))

    def voter(self, part: int) -> Family:
        """Voters that have learned the same rows are one."""
        fitted = self.model.voters_[part]
        if fitted not in self._voters:
            rows = np.vstack([self._shared, self.training.rows[self._parts == part]])
            training = Training(self.training.schema, rows)
            self._voters[fitted] = family_for(self._voter_detector(), training, VOTER_SEED)
            if has_every_category(training, self.training):
                self.provable.add(self._voters[fitted])
        return self._voters[fitted]

    def _voter_detector(self) -> Any:
        """Where the target cannot move the preprocessing, a DBSCAN votes as DBSCAN decides."""
        steps, last = split(self.model.detector)
        frozen = all(isinstance(step, FrozenEstimator) for step in steps or ())
        return self.model.detector if frozen and type(last) is DBSCAN else self.model.voter_


class _VoterLedger(Ledger):
    whole: Trial | None = None
    """The trial of the whole vote, whose time limit holds here too."""

    @property
    def spent(self) -> bool:
        return self.whole is not None and self.whole.spent


@dataclass(frozen=True, eq=False)
class _Front:
    """The attack on one voter."""

    voter: Family
    case: Case
    ledger: _VoterLedger

    @property
    def cost(self) -> float:
        return np.inf if self.ledger.best is None else len(self.ledger.best)


class PartitionCase(Case):
    def __init__(self, family: PartitionFamily, question: Question) -> None:
        self._family, self._question = family, replace(question, position=None)
        model = deepcopy(family.model) if family.subject.asking_changes_it else family.model
        votes = model.votes(family.training.schema.decode(question.target[None]))[0]
        self._flagging: list[int] = np.flatnonzero(votes).tolist()
        self._lead = len(self._flagging) - len(votes) // 2
        self._aim = Aim(self._question, family.training, family.partition_of, len(votes))

    def attack(self, trial: Trial) -> None:
        nothing, distinct = self._family.subject.nothing, dict.fromkeys(self._fronts.values())
        for front in distinct:
            front.ledger.whole = trial
        scouted = sorted(distinct, key=lambda front: front.ledger.margin(nothing))[:_SCOUTED]
        for front in scouted:
            self._scout(trial, front, distinct)
        # The dearest voter that is still needed may have a weakness of its own.
        if (dearest := self._fronts[self._cheapest_first()[self._lead - 1]]) not in scouted:
            self._scout(trial, dearest, distinct)
        if not (self._offer(trial, checked=False) or self._offer(trial, checked=True)):
            give_up(trial, _ROUTE, min(self._searched(), trial.limit))

    def prove(self, enough: int | None) -> Bound:
        provable = {f for f in self._fronts.values() if f.voter in self._family.provable}
        proofs = {front: front.case.prove(None) for front in provable}
        each = [proofs.get(front) for front in self._fronts.values()]
        doses = sorted(1 if proof is None else max(proof.at_least, 1) for proof in each)
        inner = (assumption for proof in each if proof for assumption in proof.assumptions)
        return Bound(
            name="partitions",
            at_least=min(sum(doses[: self._lead]), self._question.threat.planned_budget + 1),
            assumptions=tuple(dict.fromkeys(("no clean row is removed", *inner))),
        )

    def remarks(self, poison: Records | None) -> Remarks:
        return Remarks({"voters": Figure(label="voters to turn", value=self._lead, unit="number")})

    @cached_property
    def _fronts(self) -> dict[int, _Front]:
        """By partition, for those that flag the target."""
        voters = {part: self._family.voter(part) for part in self._flagging}
        fronts = {
            voter: _Front(
                voter, voter.case(self._question), _VoterLedger(voter.subject, self._question)
            )
            for voter in dict.fromkeys(voters.values())
        }
        return {part: fronts[voter] for part, voter in voters.items()}

    def _cheapest_first(self) -> list[int]:
        return sorted(self._fronts, key=lambda part: self._fronts[part].cost)

    def _scout(self, trial: Trial, scouted: _Front, fronts: Iterable[_Front]) -> None:
        """Every route on one voter, and then its best poison on all."""
        before = scouted.ledger.best
        if not trial.spent:
            scouted.case.attack(scouted.ledger)
        found = scouted.ledger.best
        for ledger in (front.ledger for front in fronts if front is not scouted):
            if trial.spent:
                return
            if found is not None and found is not before:
                series = first_of(self._question, found.expanded())
                search(ledger, scouted.ledger.routes[0].name, series, climb=True)
            search(ledger, "copies", copies(self._question), climb=ledger.best is None)

    def _offer(self, trial: Trial, checked: bool) -> bool:
        """Aiming changes the records, which mostly does no harm. `checked` makes sure of it."""
        turned: list[tuple[Records, str]] = []
        for part in self._cheapest_first():
            if len(turned) < self._lead and (poison := self._aimed_attack(part, checked)):
                turned.append((poison, self._fronts[part].ledger.routes[0].name))
        if len(turned) < self._lead:
            return False
        poison = reduce(add, (poison for poison, _ in turned))
        routes = ", ".join(dict.fromkeys(route for _, route in turned))
        note = f"at {self._lead} of {self._family.model.partitions} partitions, by {routes}"
        return trial.hides(poison) and trial.offer(_ROUTE, poison, note)

    def _aimed_attack(self, part: int, checked: bool) -> Records | None:
        """A tie may not survive the change to the records, and then takes a few more."""
        ledger = self._fronts[part].ledger
        if (best := ledger.best) is None:
            return None
        series = first_of(self._question, best.expanded())
        for count in sorted({len(best), len(best) + 1, len(best) + 2, 2 * len(best)}):
            poison = self._aim.at(part, best if count == len(best) else series(count))
            if not checked or ledger.hides(poison):
                return poison
        return None

    def _searched(self) -> int:
        """Any attack of this size turns some voter with no more records than failed on it."""
        fronts = self._fronts.values()
        failed = sorted(min(front.cost - 1, front.ledger.searched) for front in fronts)
        return int(sum(failed[: self._lead]))
