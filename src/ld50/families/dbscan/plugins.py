"""The attack and the proof for a Euclidean DBSCAN, which share what they know of a problem."""

from ld50.core.contract import Attack, Proof
from ld50.core.evaluator import Evaluator
from ld50.core.problem import Problem
from ld50.core.records import Records
from ld50.core.results.findings import Bound, Remarks
from ld50.core.results.picture import Scene
from ld50.families.dbscan.attack.routes import Portfolio
from ld50.families.dbscan.attack.via_clusters import Detours
from ld50.families.dbscan.detector import DbscanDetector
from ld50.families.dbscan.paper_figures import Estimates
from ld50.families.dbscan.proof.bound import Bounds
from ld50.families.dbscan.view import Views


def _bounds(problem: Problem) -> Bounds:
    return Bounds(problem.shared(Views).clean)


class DbscanAttack(Attack):
    """Plans clusters and bridges from DBSCAN's geometry."""

    is_final = True

    def applies(self, problem: Problem) -> bool:
        return isinstance(problem.detector, DbscanDetector)

    def run(self, evaluator: Evaluator) -> None:
        problem = evaluator.problem
        detours = problem.detector.shared(Detours)
        Portfolio(problem.shared(Views), problem.shared(_bounds), detours).attack(evaluator)

    def remarks(self, problem: Problem, poison: Records | None) -> Remarks:
        views = problem.shared(Views)
        return Remarks(
            figures=problem.detector.shared(Estimates).figures(views.clean.geometry, problem),
            notes=problem.shared(_bounds).notes if views.immovable else (),
        )

    def scene(self, problem: Problem, poison: Records) -> Scene:
        added = problem.goal.target.added(poison.schema) + poison
        geometry = problem.detector.clean.geometries.with_records(added)
        # A spread of rows is enough for a picture, and the features may be far wider than they.
        rows = problem.data.rows[:: 1 + problem.data.rows.size // 2_000_000]
        return Scene(
            kind="stacks",
            data=geometry.embed(rows) * geometry.scale,
            target=geometry.embed(problem.target[None])[0] * geometry.scale,
            path=geometry.embed(poison.rows) * geometry.scale,
            counts=poison.counts.tolist(),
            radius=geometry.eps,
        )


class DbscanProof(Proof):
    """Bounds the dose where no valid poison moves the preprocessing."""

    def applies(self, problem: Problem) -> bool:
        return isinstance(problem.detector, DbscanDetector)

    def bound(self, problem: Problem, enough: int | None) -> Bound | None:
        return problem.shared(_bounds).proof(enough) if problem.shared(Views).immovable else None
