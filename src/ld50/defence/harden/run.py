"""`ld50.harden`: choose variants of the detector, audit each, and rank them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, cast

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.distinct import distinct_rows
from ld50.core.errors import InputError, on_clean_data
from ld50.core.files import FilePath
from ld50.core.formatting import percent
from ld50.core.options import HardenOptions, keywords_for, share_to_hide
from ld50.core.progress import Progress
from ld50.core.records import Training
from ld50.core.schema import Cell
from ld50.core.threat import Threat
from ld50.data.split import Inputs, prepare
from ld50.defence.harden.changes import Variant
from ld50.defence.harden.codegen import source_of
from ld50.defence.harden.groups import AttackedGroups
from ld50.defence.harden.measuring import Measurer, OptionFigures
from ld50.defence.harden.result import Hardening, Option
from ld50.defence.harden.screening import screened_variants
from ld50.defence.harden.tuning import Tuner
from ld50.engine.parallel.workers import Workers
from ld50.engine.prepare import (
    AuditedDetector,
    audited_detector,
    check_request,
    check_threat,
    checked_threat,
)
from ld50.engine.registry import outside_plugins
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.steps import split

LEAST_ROWS = 30
_INTERRUPTED = "The search was interrupted, so a stronger option may exist."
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
    groups: Any = None,
    hide: float | None = None,
    max_targets: int = 5,
    max_refits: int | None = None,
    max_seconds: float | None = None,
    seed: int = 0,
    workers: int | Workers | None = None,
    scheduler: str | None = None,
    time_limit: float | None = None,
    journal: FilePath | None = None,
    progress: Progress | None = None,
    on_partial: Callable[[Hardening], None] | None = None,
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
        groups, hide: As for `audit`. Each option is then ranked by its doses for whole groups.
        workers, scheduler, time_limit, journal: As for `audit`. Each option is a job.
        max_targets: On how many targets, or groups, each option is attacked.
        on_partial: Called with the incomplete result whenever it grows.

    Returns:
        The options, strongest first. After Ctrl-C or the time limit, those that were finished.

    Raises:
        InputError: For bad data or settings, with the cause, the place and the mend.
    """
    keywords = dict(locals())
    limits = HardenOptions(**keywords_for(HardenOptions, keywords))
    limits = limits.model_copy(update={"hide": share_to_hide(limits.hide, groups)})
    with Workers.for_call(keywords) as running:
        inputs = prepare(data, targets, label, normal, groups=groups)
        return _harden(running, detector, inputs, checked_threat(threat), limits, on_partial)


def _harden(
    workers: Workers,
    detector: Any,
    inputs: Inputs,
    threat: Threat,
    limits: HardenOptions,
    on_partial: Callable[[Hardening], None] | None,
) -> Hardening:
    """Measure the unchanged detector, screen the changes, and attack those that pass."""
    tell, seed, lost_recall = workers.tell, limits.seed, limits.lost_recall
    tell("Measuring the unchanged detector", 0, 1)
    own = audited_detector(detector, inputs.training, seed)
    check_threat(inputs.training, threat)
    check_request(own, threat)
    training, attacks, notes = _rows_and_attacks(inputs, own, seed)
    is_centroid = isinstance(split(own.estimator)[1], OnlineCentroid)
    tuner = Tuner(own.estimator, training, "stream" if is_centroid else own.info.mode, seed)
    preamble = "" if own.estimator is detector else source_of(own.estimator)
    groups = None
    if limits.hide is not None:
        groups = AttackedGroups(inputs.candidates, own, limits.hide, limits.max_targets, seed)
        notes.append(
            f"Each target is a group. It counts as hidden when no more of its rows stay flagged "
            f"than {percent(1 - limits.hide)} of those that the unchanged detector flags."
        )
    measurer = Measurer(tuner, attacks, threat, limits, groups)
    with on_clean_data(own.estimator):
        unchanged = measurer.option(Variant(), measurer.measure(Variant()), preamble)
    variants, outcomes = list[Variant](), dict[int, OptionFigures | str]()
    settings = threat.model_dump_json(), limits.model_dump_json(exclude={"extra_false_alarms"})
    data = training.schema.model_dump_json(), training.digest, attacks, groups
    everything = (
        own.estimator,
        threat.valid,
        training.other_rows,
        *data,
        settings,
        outside_plugins(),
    )

    @cache
    def build_option(place: int) -> Option:
        return measurer.option(variants[place], cast(OptionFigures, outcomes[place]), preamble)

    def result(stopped: bool) -> Hardening:
        finished = sorted(outcomes.copy().items())
        options = [build_option(place) for place, got in finished if not isinstance(got, str)]
        return Hardening(
            unchanged=unchanged,
            # Of equals, the later combines more changes, and so covers more untried targets.
            options=tuple(sorted(options, key=lambda option: option.strength)[::-1]),
            extra_false_alarms=limits.extra_false_alarms,
            lost_recall=lost_recall,
            judged_rows=tuner.judged_rows,
            judged_targets=len(measurer.held_out),
            failed={variants[place].name: why for place, why in finished if isinstance(why, str)},
            notes=(*notes, *[_INTERRUPTED] * stopped, *measurer.notes),
            complete=not stopped and all(o.report.complete for o in (unchanged, *options)),
        )

    with workers.on(training.schema, everything):
        tell("Screening changes", 0, 1)
        variants = screened_variants(tuner, lambda v: measurer.recall_gain(v) + lost_recall)
        job, kind = partial(measurer.outcome, variants), OptionFigures | str
        then = (lambda: on_partial(result(True))) if on_partial else lambda: None
        workers.run("Attacking options", job, len(variants), kind, outcomes, then)
    return result(workers.stopped)


def _rows_and_attacks(
    inputs: Inputs, own: AuditedDetector, seed: int
) -> tuple[Training, Floats, list[str]]:
    """Give the trusted rows, a sample of the distinct attacks, and notes on the choice."""
    training, attacks, notes = inputs.training, inputs.candidates.rows, []
    if own.info.mode == "stream" and not isinstance(split(own.estimator)[1], OnlineCentroid):
        raise InputError(
            f"ld50 knows no changes for {own.info.description}. It hardens batch detectors "
            "(without Retrained around them) and OnlineCentroid."
        )
    if inputs.candidates.origin == "flagged":
        flagged = own.deployment.false_alarms
        trusted, attacks = attacks[~flagged], attacks[flagged]
        training = Training(training.schema, trusted, other_rows=attacks)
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
