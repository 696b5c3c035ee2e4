"""The certificate of a majority vote over hashed partitions.

Claim. If the majority flags a target by a lead of m voters, its dose is at least the sum of the m
least doses of the voters that flag it. Each of those is at least 1.

Assumptions. None on the detector inside or on the poison's values: preprocessing may be refitted.

Argument. A record's partition depends on its own values alone, and a voter on nothing but its
partition's rows, the trusted ones and a fixed seed. So a record serves one voter only, and m voters
must turn. With doses of 1 this is Levine and Feizi's certificate for partition aggregation.
"""

from ld50.core.contract import Proof
from ld50.core.problem import Problem
from ld50.core.results.findings import Bound
from ld50.detectors.adapters.defences import has_every_category
from ld50.families.votes.detector import VoteDetector, VoterProblems


class VoteProof(Proof):
    """Adds up the bounds of the cheapest voters that must turn."""

    def applies(self, problem: Problem) -> bool:
        return isinstance(problem.detector, VoteDetector)

    def bound(self, problem: Problem, enough: int | None) -> Bound:
        voting = problem.shared(VoterProblems)
        # Where one voter has no proof, the others are very unlikely to, and so are not asked.
        may_prove = problem.threat.recorded or any(
            voting.of(p).bound() for p in voting.flagging[-1:]
        )
        voters = [voting.of(part) for part in voting.flagging if may_prove]
        whole = voting.detector.view.training(problem.data)
        provable = (voter for voter in set(voters) if has_every_category(voter.data, whole))
        bounds = {voter: voter.bound() for voter in provable}
        each = [bounds.get(voter) for voter in voters] or [None] * len(voting.flagging)
        doses = sorted(1 if bound is None else max(bound.at_least, 1) for bound in each)
        inner = (assumption for bound in each if bound for assumption in bound.assumptions)
        return Bound(
            name="partitions",
            at_least=min(sum(doses[: voting.to_turn]), problem.threat.planned_budget + 1),
            assumptions=tuple(dict.fromkeys(("no clean row is removed", *inner))),
            impossible=sum(not (bound and bound.impossible) for bound in each) < voting.to_turn,
        )
