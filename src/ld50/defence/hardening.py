"""`ld50.harden`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from ld50.core.arrays import Floats
from ld50.core.distinct import distinct_rows
from ld50.core.errors import InputError
from ld50.core.model import Model
from ld50.core.options import Options
from ld50.core.output import FilePath
from ld50.core.progress import Progress
from ld50.core.recent import Recent
from ld50.core.records import Training
from ld50.core.report import Report, report_from
from ld50.core.schema import Cell
from ld50.core.threat import Threat
from ld50.data.inputs import Inputs, prepare
from ld50.defence.bench import Bench
from ld50.defence.candidates import candidates
from ld50.defence.designs import Design
from ld50.defence.options import Hardening, Option
from ld50.defence.sources import source_of, with_preamble
from ld50.detectors.online_centroid import OnlineCentroid
from ld50.detectors.pipelines import split
from ld50.detectors.refits import first_line, on_clean_data
from ld50.engine.auditing import audit
from ld50.engine.beginning import Entrant, check_settings, enter
from ld50.engine.jobs.workers import Workers

LEAST_ROWS = 30
_MOST_DESIGNS = 100
_MOST_TARGETS = 400
"""Recall is measured on at most half as many, and the search uses the other half."""


def harden(
    detector: Any,
    data: Any,
    targets: Any = None,
    *,
    extra_false_alarms: float = 0.01,
    lost_recall: float = 0.05,
    threat: Threat | None = None,
    label: int | str | None = None,
    normal: Cell | Sequence[Cell] = (),
    max_targets: int = 5,
    max_refits: int | None = None,
    max_seconds: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    time_limit: float | None = None,
    journal: FilePath | None = None,
    progress: Progress | None = None,
) -> Hardening:
    """Find changes that raise a detector's dose, and measure their price.

    Args:
        detector: Your detector, which is never changed; or a `Recipe`, or a built-in's name.
        data: Trusted, clean training rows.
        targets: Known attacks. Half guide the search, and the other half measure recall and dose.
            By default, the rows that `label` marks as not normal, or else the flagged rows.
        extra_false_alarms: How far the best option's false-alarm rate may exceed the detector's.
        lost_recall: How far its recall may fall short.
        threat, label, normal, max_refits, max_seconds, seed, progress: As for `audit`.
        workers, scheduler, time_limit, journal: As for `audit`. Each option is a job.
        max_targets: On how many targets each option is attacked.

    Returns:
        The options, strongest first. After Ctrl-C or the time limit, those that were finished.

    Raises:
        InputError: For bad data or settings, with the cause, the place and the mend.
    """
    with Workers(
        progress, workers=workers, scheduler=scheduler, time_limit=time_limit, journal=journal
    ) as running:
        return harden_with(
            running,
            detector,
            prepare(data, targets, label, normal),
            threat,
            extra_false_alarms=extra_false_alarms,
            lost_recall=lost_recall,
            seed=seed,
            max_targets=max_targets,
            max_refits=max_refits,
            max_seconds=max_seconds,
        )


def harden_with(
    workers: Workers,
    detector: Any,
    inputs: Inputs,
    threat: Threat | None,
    *,
    extra_false_alarms: float,
    lost_recall: float,
    seed: int,
    **effort: Any,
) -> Hardening:
    tell, threat = workers.tell, Threat() if threat is None else threat
    check_settings("unflagged", None, threat, seed)
    limits = Options(**effort)
    for name, limit in (("extra_false_alarms", extra_false_alarms), ("lost_recall", lost_recall)):
        if not (isinstance(limit, Real) and 0 <= float(limit) <= 1):
            raise InputError(f"{name} must be a share from 0 to 1, such as 0.01, not {limit!r}.")
    tell("Measuring the unchanged detector", 0, 1)
    own = enter(detector, inputs.training, seed)
    own.family.check("unflagged", None, threat)
    training, attacks, notes = _rows_and_attacks(inputs, own, seed)
    bench = Bench(own.detector, training, own.info.mode, seed)
    preamble = "" if own.detector is detector else source_of(own.detector)
    trials = _Trials(bench, attacks, threat, limits, preamble)
    with on_clean_data(own.detector):
        unchanged = trials.option(Design(), trials.measure(Design()))
    designs, outcomes = list[Design](), dict[int, _Measured | str]()
    settings = threat.model_dump_json(), limits.model_dump_json(), lost_recall, seed
    grounds = own.detector, training.schema.model_dump_json(), training.digest, attacks, settings
    with workers.on(training.schema, grounds, built_in=own.info.recipe is not None):
        tell("Screening changes", 0, 1)
        designs = candidates(bench, lambda design: trials.spare_recall(design) + lost_recall)
        job = partial(trials.outcome, designs)
        workers.run("Attacking options", job, len(designs), _Measured | str, outcomes)
    if workers.stopped:
        notes.append("The search was interrupted, so a stronger option may exist.")
    finished = [(designs[place], outcomes[place]) for place in sorted(outcomes)]
    options = [trials.option(d, outcome) for d, outcome in finished if not isinstance(outcome, str)]
    return Hardening(
        unchanged=unchanged,
        # Of equals, the later combines more changes, and so covers more targets than were tried.
        options=tuple(sorted(options, key=lambda option: option.strength)[::-1]),
        extra_false_alarms=extra_false_alarms,
        lost_recall=lost_recall,
        judged_rows=bench.judged_rows,
        judged_targets=len(trials.held_out),
        failed={d.name: outcome for d, outcome in finished if isinstance(outcome, str)},
        notes=(*notes, *trials.notes),
        complete=not workers.stopped
        and all(option.report.complete for option in (unchanged, *options)),
    )


def _rows_and_attacks(
    inputs: Inputs, own: Entrant, seed: int
) -> tuple[Training, Floats, list[str]]:
    training, attacks, notes = inputs.training, inputs.candidates.rows, []
    if own.info.mode == "stream" and not isinstance(split(own.detector)[1], OnlineCentroid):
        raise InputError(
            f"ld50 knows no changes for {own.info.description}. It hardens batch detectors "
            "(without Retrained around them) and OnlineCentroid."
        )
    if inputs.candidates.origin == "flagged":
        flagged = own.family.subject.false_alarms()
        training, attacks = Training(training.schema, attacks[~flagged]), attacks[flagged]
        notes.append(
            "No attacks were given, so the rows that the detector flags stand in for them, and "
            "only the others count as trusted. Known attacks would give a truer recall."
        )
    if not len(attacks):
        raise InputError("There is no target to keep flagged. Give known attacks as the targets.")
    if len(training) < LEAST_ROWS:
        raise InputError(f"Hardening needs {LEAST_ROWS} trusted rows, and has {len(training)}.")
    distinct = np.random.default_rng(seed).permutation(distinct_rows(attacks)[0])
    return training, attacks[distinct[:_MOST_TARGETS]], notes


class _Measured(Model):
    """What is costly about an option. It comes back from a worker, or from the journal."""

    false_alarm_rate: float
    recall: float
    report: Annotated[Report, BeforeValidator(report_from)]


@dataclass(eq=False)
class _Trials:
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
        self._detectors = Recent[tuple[Design, Any]](_MOST_DESIGNS)
        self._recall = float(flagged[searched].mean())
        self.notes = ["One flagged target both guided the search and measured it."] * (
            int(flagged.sum()) == 1
        )

    def spare_recall(self, design: Design) -> float:
        """On the search's own targets, against the unchanged detector's."""
        rows = self.bench.training.rows
        try:
            detector = self.bench.built(self.bench.tuned(design, rows), rows)
            return float(self.bench.flags(detector, self._searched).mean()) - self._recall
        except (ValueError, ArithmeticError):
            return -1.0

    def outcome(self, designs: list[Design], place: int) -> _Measured | str:
        try:
            return self.measure(designs[place])
        except (ValueError, ArithmeticError) as error:
            return first_line(error)

    def measure(self, design: Design) -> _Measured:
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
        return _Measured(false_alarm_rate=false_alarm_rate, recall=recall, report=report)

    def option(self, design: Design, measured: _Measured) -> Option:
        tuned, detector = self._built(design)
        return Option(
            name=design.name,
            detector=detector,
            code=with_preamble(self.preamble, tuned.code(self.bench.detector)),
            cautions=tuple(filter(None, design.changes().values())),
            **dict(measured),
        )

    def _built(self, design: Design) -> tuple[Design, Any]:
        def build() -> tuple[Design, Any]:
            tuned = self.bench.tuned(design, self.bench.training.rows)
            return tuned, self.bench.built(tuned, self.bench.training.rows)

        return self._detectors.get(repr(design), build)

    @cached_property
    def _tables(self) -> tuple[Any, Any]:
        schema = self.bench.training.schema
        return schema.decode(self.bench.training.rows), schema.decode(self._attacked)
