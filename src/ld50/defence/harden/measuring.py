"""Measuring a variant of the detector: its false alarms, its recall, and its dose by an audit."""

import warnings
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from ld50.core.arrays import Floats
from ld50.core.base_models import Stored
from ld50.core.errors import InputError, first_line
from ld50.core.options import HardenOptions
from ld50.core.results.report import Report, report_from
from ld50.core.threat import Threat
from ld50.defence.harden.changes import Variant
from ld50.defence.harden.codegen import with_preamble, without_categories
from ld50.defence.harden.groups import AttackedGroups
from ld50.defence.harden.result import Option
from ld50.defence.harden.tuning import Tuner
from ld50.engine.audit import run_audit
from ld50.engine.prepare import plan_audit


class OptionFigures(Stored):
    """The costly measurements of an option, as they come back from a worker or the journal."""

    false_alarm_rate: float
    recall: float
    report: Annotated[Report, BeforeValidator(report_from)]


class Measurer:
    """Measures variants on half of the known attacks, and screens them on the other half."""

    def __init__(
        self,
        tuner: Tuner,
        attacks: Floats,
        threat: Threat,
        limits: HardenOptions,
        groups: AttackedGroups | None = None,
    ) -> None:
        self._groups = groups
        self._tuner, self._threat, self._limits = tuner, threat, limits
        flagged = tuner.flags(tuner.detector, attacks)
        if not flagged.any():
            raise InputError("The detector flags none of the targets: there is no dose to raise.")
        # Dealt in turn, flagged ones first, so that both halves start from the same recall.
        order, is_shared = np.argsort(~flagged, kind="stable"), int(flagged.sum()) == 1
        held, screening = order[::2], order if is_shared else order[1::2]
        self.held_out, self._screening = attacks[held], attacks[screening]
        self._attacked = attacks[held[flagged[held]]][: limits.max_targets]
        self._recall = float(flagged[screening].mean())
        self.notes = ["One flagged target both guided the search and measured it."] * is_shared

    def recall_gain(self, variant: Variant) -> float:
        """Give its recall less the unchanged detector's, on the screening half; -1 if it fails."""
        try:
            flags = self._tuner.flags(self._tuner.estimator(variant), self._screening)
        except (ValueError, ArithmeticError):
            return -1.0
        return float(flags.mean()) - self._recall

    def outcome(self, variants: list[Variant], place: int) -> OptionFigures | str:
        """Measure one of the variants as a worker's job, or give the error that prevents it."""
        try:
            return self.measure(variants[place])
        except (ValueError, ArithmeticError) as error:
            return first_line(error)

    def measure(self, variant: Variant) -> OptionFigures:
        """Tune the variant, audit it, and take its false alarms and recall on held-out rows."""
        tuner, detector = self._tuner, self._tuner.estimator(variant)
        false_alarm_rate = tuner.false_alarm_rate(variant)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The detector came fitted")
            report = self._audit(detector)
        recall = float(tuner.flags(detector, self.held_out).mean())
        return OptionFigures(false_alarm_rate=false_alarm_rate, recall=recall, report=report)

    def option(self, variant: Variant, figures: OptionFigures, preamble: str) -> Option:
        """Join a variant's figures with its estimator and its code, which `preamble` opens."""
        tuner = self._tuner
        code = with_preamble(preamble, tuner.tuned(variant).code(tuner.detector))
        return Option(
            name=variant.name,
            detector=tuner.estimator(variant),
            code=code,
            page_code=without_categories(code, tuner.training),
            cautions=variant.cautions,
            **dict(figures),
        )

    def _audit(self, detector: Any) -> Report:
        training = self._tuner.training
        settings: dict[str, Any] = {
            "threat": self._threat,
            "compare": False,
            "max_refits": self._limits.max_refits,
            "max_seconds": self._limits.max_seconds,
            "seed": self._tuner.seed,
        }
        if self._threat.recorded and training.other_rows is not None:
            settings["also_recorded"] = training.schema.decode(training.other_rows)
        if self._groups is not None:
            return self._groups.audit(detector, training, **settings)
        targets = training.schema.decode(self._attacked)
        return run_audit(plan_audit(detector, training.decoded(), targets, **settings))
