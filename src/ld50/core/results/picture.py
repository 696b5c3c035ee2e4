"""The picture of an attack, as coordinates. It holds counts on a grid, never training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from ld50.core.arrays import Floats
from ld50.core.base_models import Stored

GRID_COLUMNS, GRID_ROWS = 80, 43


class Picture(Stored):
    """An attack flattened to two dimensions, for the chart of the cheapest one.

    The target is at the origin, and every point lies at its true distance from it.
    """

    finding: int = Field(ge=0)
    """The position in `Report.findings` of the target shown."""
    kind: Literal["stacks", "walk"]
    """`path` is where the poison lies, or where the detector's centre goes."""
    path: tuple[tuple[float, float, int], ...] = Field(min_length=1)
    """x, y, and the records there or sent so far."""
    radius: float | None
    left: float
    bottom: float
    cell: float = Field(gt=0)
    """The side of a square of the grid, whose corner is at `left`, `bottom`."""
    density: tuple[tuple[int, int, PositiveInt], ...]
    """Column, row and number of training rows, for each square that holds any."""

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if not all(0 <= x < GRID_COLUMNS and 0 <= y < GRID_ROWS for x, y, _ in self.density):
            raise ValueError("a square lies outside the grid")
        return self

    @property
    def right(self) -> float:
        return self.left + GRID_COLUMNS * self.cell

    @property
    def top(self) -> float:
        return self.bottom + GRID_ROWS * self.cell


@dataclass(frozen=True, eq=False)
class Scene:
    """An attack in the space where the detector measures distance, before it is flattened."""

    kind: Literal["stacks", "walk"]
    """`path` is where the poison lies, or where the detector's centre goes."""
    data: Floats
    target: Floats
    path: Floats
    counts: Sequence[int]
    """Records at each point of `path`, or sent so far."""
    radius: float | None
