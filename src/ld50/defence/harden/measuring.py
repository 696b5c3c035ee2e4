"""Putting each design to the test: its false alarms, its recall, and an audit."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from ld50.core.arrays import Floats
from ld50.core.base_models import Stored
from ld50.core.errors import InputError, first_line
from ld50.core.options import Options
from ld50.core.results.report import Report, report_from
from ld50.core.threat import Threat
from ld50.defence.harden.changes import Design
from ld50.defence.harden.codegen import with_preamble, without_categories
from ld50.defence.harden.result import Option
from ld50.defence.harden.tuning import Bench
from ld50.engine.audit import audit


class Measured(Stored):
    """What is costly about an option. It comes back from a worker, or from the journal."""

    false_alarm_rate: float
    recall: float
    report: Annotated[Report, BeforeValidator(report_from)]


@dataclass(eq=False)
class Measurer:
    bench: Bench
    attacks: Floats
    threat: Threat
    limits: Options
    preamble: str

    def __post_init__(self) -> None:
        flagged = self.bench.flags(self.bench.detector, self.attacks)
        if not flagged.any():
            raise InputError(
                "The detector flags none of the targets, so there is no dose to raise."
            )
        # Dealt in turn, flagged ones first, so that both halves start from the same recall.
        order = np.argsort(~flagged, kind="stable")
        held, searched = order[::2], order[1::2] if flagged.sum() > 1 else order
        self.held_out, self._searched = self.attacks[held], self.attacks[searched]
        self._attacked = self.attacks[held[flagged[held]]][: self.limits.max_targets]
        self._recall = float(flagged[searched].mean())
        self.notes = ["One flagged target both guided the search and measured it."] * (
            int(flagged.sum()) == 1
        )

    def spare_recall(self, design: Design) -> float:
        """On the search's own targets, against the unchanged detector's."""
        try:
            detector = self._built(design)[1]
            return float(self.bench.flags(detector, self._searched).mean()) - self._recall
        except (ValueError, ArithmeticError):
            return -1.0

    def outcome(self, designs: list[Design], place: int) -> Measured | str:
        try:
            return self.measure(designs[place])
        except (ValueError, ArithmeticError) as error:
            return first_line(error)

    def measure(self, design: Design) -> Measured:
        bench, detector = self.bench, self._built(design)[1]
        false_alarm_rate = bench.false_alarm_rate(design)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The detector came fitted")
            report = audit(
                detector,
                *self._tables,
                threat=self.threat,
                compare=False,
                max_refits=self.limits.max_refits,
                max_seconds=self.limits.max_seconds,
                seed=bench.seed,
                workers=1,
            )
        recall = float(bench.flags(detector, self.held_out).mean())
        return Measured(false_alarm_rate=false_alarm_rate, recall=recall, report=report)

    def option(self, design: Design, measured: Measured) -> Option:
        tuned, detector = self._built(design)
        code = with_preamble(self.preamble, tuned.code(self.bench.detector))
        return Option(
            name=design.name,
            detector=detector,
            code=code,
            page_code=without_categories(code, self.bench.training),
            cautions=tuple(filter(None, design.changes().values())),
            **dict(measured),
        )

    def _built(self, design: Design) -> tuple[Design, Any]:
        tuned = self.bench.tuned(design, self.bench.training.rows)
        return tuned, self.bench.built(tuned, self.bench.training.rows)

    @cached_property
    def _tables(self) -> tuple[Any, Any]:
        schema = self.bench.training.schema
        return schema.decode(self.bench.training.rows), schema.decode(self._attacked)
