"""One target's surroundings in one geometry, ready for planning and proving."""

from functools import cached_property

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.core.problem import Problem
from ld50.core.records import Records
from ld50.families.dbscan.attack.coordinates import Chart
from ld50.families.dbscan.attack.planner import Planner
from ld50.families.dbscan.detector import DbscanModel
from ld50.families.dbscan.geometries import Geometries
from ld50.families.dbscan.neighbourhood import Destination, Survey, Surveyor
from ld50.kernels.dbscan.geometry import Geometry

# Hops fall this far short of eps, so that poison survives being written with fewer digits.
_MARGIN = 1e-4
_BEYOND_THE_GOAL = 2.2


class View:
    def __init__(
        self,
        geometries: Geometries,
        geometry: Geometry,
        destination: Destination,
        problem: Problem,
    ) -> None:
        self.geometries, self.geometry, self.problem = geometries, geometry, problem
        self.surveyor = Surveyor(geometry, destination, problem)

    @cached_property
    def gap(self) -> float:
        """In eps, to the nearest goal row that a chain of valid records could lead to."""
        return self.surveyor.gap_from(self.surveyor.target)

    @cached_property
    def survey(self) -> Survey:
        far = self.gap if self.problem.goal.name == "join" else 0.0
        return self.surveyor.around(self.surveyor.target, far + _BEYOND_THE_GOAL, self._snapped)

    @cached_property
    def out_of_reach(self) -> bool:
        """Whether every valid record is cut off from the target by a column's smallest step."""
        return bool((self._snapped != self.surveyor.target)[self.surveyor.walls].any())

    @cached_property
    def nearest_valid(self) -> Floats:
        """The nearest place within the valid ranges."""
        return np.asarray(np.clip(0.0, *self._chart.box()))

    @property
    def whole_axes(self) -> Mask:
        """The axes that are whole-number columns."""
        schema, axes = self.problem.valid.schema, np.zeros(len(self.surveyor.target), bool)
        if self.geometry.linear:
            axes[: np.sum(~schema.categorical)] = schema.whole[~schema.categorical]
        return axes

    @property
    def safe_reach(self) -> float:
        return max(self.surveyor.sure_reach - _MARGIN, 0.5)

    @property
    def tie_reach(self) -> float:
        return self.geometry.eps / self.surveyor.unit

    @property
    def has_exact_ties(self) -> bool:
        """Between whole numbers, a hop of exactly eps is no matter of rounding."""
        unrounded = self.geometry.whole_radius is not None
        return unrounded and bool(self.problem.valid.whole[self.survey.axes].all())

    def planner(self, reach: float) -> Planner:
        return Planner(self._chart, self.geometry.alpha, reach, self.problem.rng())

    @cached_property
    def _snapped(self) -> Floats:
        nearest = self.problem.valid.snap(self.problem.target[None])
        return np.asarray(self.geometry.embed(nearest)[0])

    @cached_property
    def _chart(self) -> Chart:
        problem = self.problem
        return Chart(self.geometries, self.geometry, self.survey, problem.target, problem.valid)


class Views:
    """One problem's view with no poison, and as some poison leaves it."""

    def __init__(self, problem: Problem) -> None:
        model: DbscanModel = problem.detector.clean
        self._model, self._problem = model, problem
        self._added = problem.goal.target.added(problem.data.schema)
        self.clean = self._with_records(self._added)
        self.immovable = model.geometries.traits.stays_fixed(
            model.geometries.training, problem.valid, problem.target
        )
        """Whether no valid poison changes the geometry."""

    def with_poison(self, poison: Records) -> View:
        return self._with_records(self._added + poison) if poison else self.clean

    def _with_records(self, extra: Records) -> View:
        model, problem = self._model, self._problem
        geometry = model.geometries.with_records(extra)
        destination = model.destination(geometry, problem.cluster)
        return View(model.geometries, geometry, destination, problem)
