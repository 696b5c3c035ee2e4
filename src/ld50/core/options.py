"""How much work an audit does."""

from pydantic import Field

from ld50.core.base_models import Settings


class Options(Settings):
    """The keywords of `audit` that a report stores nowhere else."""

    max_targets: int | None = Field(default=50, ge=1)
    compare: bool = True
    max_refits: int | None = Field(default=None, ge=1)
    max_seconds: float | None = Field(default=None, gt=0)
    knowledge: int = Field(default=0, ge=0)
    collusion: bool = False
