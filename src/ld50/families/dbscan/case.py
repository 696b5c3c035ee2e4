"""One question about a DBSCAN: its attacks, its proof and the paper's estimates."""

from ld50.core.contract import Case, Question, Remarks, Scene, Trial
from ld50.core.findings import Bound
from ld50.core.records import Records
from ld50.families.dbscan.bounds import Bounds
from ld50.families.dbscan.detector import DbscanSubject, added_target
from ld50.families.dbscan.detours import Detours
from ld50.families.dbscan.estimates import Estimates
from ld50.families.dbscan.portfolio import Portfolio
from ld50.families.dbscan.view import Views


class DbscanCase(Case):
    def __init__(
        self, subject: DbscanSubject, estimates: Estimates, detours: Detours, question: Question
    ) -> None:
        self._estimates, self._detours = estimates, detours
        self._question, self._geometries = question, subject.geometries
        self._views = Views(subject, question)
        self._bounds = Bounds(self._views.clean)

    def attack(self, trial: Trial) -> None:
        Portfolio(self._views, self._bounds, self._detours).attack(trial)

    def prove(self, enough: int | None) -> Bound | None:
        return self._bounds.proof(enough) if self._views.immovable else None

    def remarks(self, poison: Records | None) -> Remarks:
        return Remarks(
            figures=self._estimates.figures(self._views.clean.geometry, self._question),
            notes=self._bounds.notes if self._views.immovable else (),
        )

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
