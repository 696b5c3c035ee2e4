"""The attack on a group under a vote: its own rows, aimed at a bare majority of the voters."""

from functools import reduce
from operator import add

import numpy as np

from ld50.core.contract import Attack
from ld50.core.evaluator import Evaluator
from ld50.core.groups import Group
from ld50.core.problem import Problem
from ld50.core.records import Records
from ld50.families.votes.detector import VoteDetector
from ld50.families.votes.hash_targeting import HashTargeting
from ld50.routes.count_search import cycling, search

_MOST_ROWS = 64


class AimGroup(Attack):
    """Sends copies of a group's rows to the voters that flag the fewest of them."""

    serves_groups = True

    def applies(self, problem: Problem) -> bool:
        return isinstance(problem.detector, VoteDetector) and isinstance(problem.goal.target, Group)

    def run(self, evaluator: Evaluator) -> None:
        problem, detector = evaluator.problem, evaluator.problem.detector
        assert isinstance(detector, VoteDetector)
        rows, partitions = problem.goal.target.in_turn[:_MOST_ROWS], detector.vote.partitions
        with detector.asking():
            seen = detector.view.rows(rows)
            flagged = [detector.voter(part).flags(seen).sum() for part in range(partitions)]
        majority = np.argsort(flagged, kind="stable")[: partitions - partitions // 2].tolist()
        parts = [part for part in majority if flagged[part]]
        targeting = HashTargeting(problem, detector.partition_of, partitions)
        copies = cycling(problem, rows)

        def poison_of(count: int) -> Records | None:
            each = (copies((count + turn) // len(parts)) for turn in range(len(parts)))
            pairs = zip(parts, each, strict=True)
            aimed = [own and targeting.aimed_at(part, own) for part, own in pairs]
            found = [poison for poison in aimed if poison is not None]
            return reduce(add, found) if len(found) == len(parts) else None

        if parts:
            search(evaluator, "aimed", poison_of, f"copies, at {len(parts)} partitions")
