"""The attack on a vote: turn the cheapest voters, with poison aimed at their partitions."""

import math
from functools import reduce
from operator import add

from ld50.core.contract import Attack
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.core.records import Records
from ld50.core.results.findings import Figure, Remarks
from ld50.families.votes.detector import VoteDetector, VoterProblems
from ld50.families.votes.hash_targeting import HashTargeting
from ld50.families.votes.random_voters import RandomVoters
from ld50.routes.count_search import cycling, offer_not_found, search
from ld50.routes.near_target import copies

_ROUTE = "aimed"
_FULLY_ATTACKED = 2
"""The weakest voters get every route. The others get what worked on those, and plain copies."""


class TurnVoters(Attack):
    """Poisons just enough voters to turn the majority."""

    is_final = True

    def applies(self, problem: Problem) -> bool:
        return isinstance(problem.detector, VoteDetector)

    def run(self, evaluator: Evaluator) -> None:
        if evaluator.problem.shared(VoterProblems).to_turn < 1:  # only other seeds flag it
            RandomVoters(evaluator).run()
        elif not (evaluator.problem.detector.is_random and RandomVoters(evaluator).run()):
            _VoterSearch(evaluator).run()

    def remarks(self, problem: Problem, poison: Records | None) -> Remarks:
        to_turn = problem.shared(VoterProblems).to_turn
        return Remarks({"voters": Figure(label="voters to turn", value=to_turn, unit="number")})


class _VoterSearch:
    """Attacks the voters that flag one target, and combines the cheapest attacks."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._problem = evaluator, evaluator.problem
        self._voting = voting = self._problem.shared(VoterProblems)
        self._to_turn, self._partitions = voting.to_turn, voting.detector.vote.partitions
        self._targeting = HashTargeting(
            self._problem, voting.detector.partition_of, self._partitions
        )
        self._searches: dict[Problem, Evaluator] = {}
        self._costs = dict.fromkeys(voting.flagging, math.inf)

    def run(self) -> None:
        weakest = self._voting.flagging[:_FULLY_ATTACKED]
        for part in weakest:
            self._attack(part)
        # The dearest voter that is still needed may have a weakness of its own.
        if (dearest := self._cheapest_first()[self._to_turn - 1]) not in weakest:
            self._attack(dearest)
        if not (self._offer(checked=False) or self._offer(checked=True) or self._offer_copies()):
            offer_not_found(self._evaluator, _ROUTE, min(self._searched(), self._evaluator.limit))

    def _voter(self, part: int) -> Evaluator:
        problem = self._voting.of(part)
        return self._searches.setdefault(problem, Evaluator(problem, self._evaluator.effort))

    def _cheapest_first(self) -> list[int]:
        return sorted(self._costs, key=self._costs.__getitem__)

    @property
    def _to_beat(self) -> float:
        """What the dearest voter that is still needed costs."""
        return sorted(self._costs.values())[self._to_turn - 1]

    def _attack(self, part: int) -> None:
        """Run every route on one voter, and then try its best poison on the others."""
        if self._to_beat == 1:
            return
        voter = self._voter(part)
        before = voter.best
        if not self._evaluator.spent:
            voter.attack()
        for each in self._voting.flagging:
            if self._to_beat == 1:
                break
            other = self._voter(each)
            if other is not voter and not self._evaluator.spent:
                if voter.best is not None and voter.best is not before:
                    series = cycling(other.problem, voter.best.expanded())
                    search(other, voter.routes[0].name, series, climb=True)
                search(other, "copies", copies(other.problem), climb=other.best is None)
            self._costs[each] = math.inf if other.best is None else len(other.best)

    def _offer(self, checked: bool) -> bool:
        """Offer the cheapest voters' attacks together.

        Aiming changes the records, which mostly does no harm. `checked` makes sure of it.
        """
        turned: list[tuple[Records, str]] = []
        for part in self._cheapest_first():
            if len(turned) < self._to_turn and (poison := self._aimed_attack(part, checked)):
                turned.append((poison, self._voter(part).routes[0].name))
        if len(turned) < self._to_turn:
            return False
        poison = reduce(add, (poison for poison, _ in turned))
        routes = ", ".join(dict.fromkeys(route for _, route in turned))
        note = f"at {self._to_turn} of {self._partitions} partitions, by {routes}"
        return self._evaluator.hides(poison) and self._evaluator.offer(_ROUTE, poison, note)

    def _offer_copies(self) -> bool:
        """Turn the voters by copies alone, which a check of known attacks does not notice."""
        if self._to_beat == math.inf or self._evaluator.spent:
            return False
        self._searches.clear()
        for part in self._costs:
            search(voter := self._voter(part), "copies", copies(voter.problem), climb=True)
            self._costs[part] = math.inf if voter.best is None else len(voter.best)
        return self._offer(checked=False) or self._offer(checked=True)

    def _aimed_attack(self, part: int, checked: bool) -> Records | None:
        """Give a voter's attack, changed so that it hashes into that voter's partition."""
        voter = self._voter(part)
        if (best := voter.best) is None:
            return None
        if self._targeting.by is not None:  # the voter gets the records unchanged
            return self._targeting.aimed_at(part, best)
        series = cycling(voter.problem, best.expanded())
        # A tie may not survive the change to the records, and then takes a few more.
        for count in sorted({len(best), len(best) + 1, len(best) + 2, 2 * len(best)}):
            poison = best if count == len(best) else series(count)
            poison = poison and self._targeting.aimed_at(part, poison)
            if not checked or voter.hides(poison):
                return poison
        return None

    def _searched(self) -> int:
        """Give a size at which any attack must turn some voter with a count that failed on it."""
        failed = (min(cost - 1, self._voter(part).searched) for part, cost in self._costs.items())
        return int(sum(sorted(failed)[: self._to_turn]))
