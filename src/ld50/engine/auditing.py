"""`ld50.audit`."""

import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from numbers import Integral
from typing import Any

from ld50.core.errors import InputError
from ld50.core.recipe import Recipe
from ld50.core.records import Training
from ld50.core.report import DataInfo, DetectorInfo, Finding, Report
from ld50.core.schema import Cell
from ld50.core.threat import Goal, Threat
from ld50.core.valid import ValidRecords
from ld50.data.inputs import prepare
from ld50.detectors.identity import describe, fingerprint
from ld50.detectors.pipelines import scaling_of
from ld50.engine.picturing import picture_of
from ld50.engine.recipes import build, recipe_of
from ld50.engine.registry import family_for
from ld50.engine.selection import Target, choose
from ld50.engine.solving import Solver

Progress = Callable[[str, int, int], None]


class AuditInterrupted(KeyboardInterrupt):
    """Ctrl-C during an audit. `report` holds the targets that were finished."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


def audit(
    detector: Any,
    data: Any,
    targets: Any = None,
    *,
    goal: Goal = "unflagged",
    cluster: int | None = None,
    threat: Threat | None = None,
    label: int | str | None = None,
    normal: Cell | Sequence[Cell] = (),
    max_targets: int | None = 50,
    compare: bool = True,
    seed: int = 0,
    progress: Progress | None = None,
) -> Report:
    """Find, for each target, the fewest fake training records that hide it.

    Args:
        detector: Your detector, which is never changed; or a `Recipe`, or a built-in's name.
        data: The clean training rows: an array, a sparse matrix, or a pandas or Polars frame.
        targets: The records to hide. By default, the rows that `label` marks as not normal, or
            else the rows of `data` that the detector flags.
        goal: "unflagged", or for DBSCAN "join": share a cluster with clean core points.
        cluster: The clean cluster to join, numbered as by scikit-learn. By default any.
        threat: What the attacker may send. By default, any value of each column's type.
        label: The column of `data` that holds labels. Only normal rows are trained on.
        normal: The labels of normal rows. Not needed for 0 and 1, "normal" or "benign".
        max_targets: How many flagged candidates to audit when `targets` is not given.
        compare: Also answer the other goal and, against a refitted scaler, the in-range threat.
        seed: The same seed gives the same report.
        progress: Called with a stage's name, the steps done and the steps in all.

    Raises:
        InputError: For bad data or settings, with the cause, the place and the mend.
    """
    tell = progress or (lambda stage, done, total: None)
    threat = Threat() if threat is None else threat
    _check_settings(goal, cluster, threat, max_targets, seed)
    tell("Fitting the clean data", 0, 1)
    inputs = prepare(data, targets, label, normal)
    training = inputs.training
    ValidRecords(training, threat, training.rows[0])  # a bad threat fails before any work
    detector, recipe, picked = _resolve(detector, training, seed)
    family = family_for(detector, training, seed)
    if goal not in family.goals:
        raise InputError(f'The goal "{goal}" needs clusters, and {describe(detector)} has none.')
    family.check(goal, cluster, threat)
    if family.subject.differs_from_fitted:
        warnings.warn(
            "The detector came fitted, and a refit on this data flags other rows than it does. "
            "The audit describes the refit.",
            stacklevel=2,
        )
    scaling = scaling_of(detector)
    false_alarms = family.subject.false_alarms()
    tell("Choosing targets", 0, 1)
    chosen, selection = choose(inputs.candidates, family.subject, false_alarms, max_targets, seed)
    goals = [goal, *(other for other in family.goals if compare and other != goal)]
    threats = [threat]
    if compare and scaling == "refitted" and not threat.in_range and _has_range(training, threat):
        threats.append(threat.model_copy(update={"in_range": True}))
    solver = Solver(family, training, tuple((g, t) for g in goals for t in threats), cluster, seed)
    report = Report(
        detector=DetectorInfo(
            description=describe(detector),
            family=family.name,
            mode=family.subject.mode,
            scaling=scaling,
            fingerprint=fingerprint(detector),
            recipe=recipe,
            picked=picked,
        ),
        data=DataInfo(
            rows=len(training),
            sha256=training.digest,
            features=training.schema,
            left_out={} if label is None else {str(label): "the label"},
            label=label,
            normal=inputs.normal,
        ),
        selection=selection,
        goal=goal,
        cluster=cluster,
        threat=threat,
        seed=seed,
        false_alarm_rate=float(false_alarms.mean()),
        notes=family.notes,
        versions={name: version(name) for name in ("ld50", "numpy", "scipy", "scikit-learn")},
        findings=(),
    )
    findings: list[Finding] = []
    try:
        for target in chosen:
            tell("Auditing targets", len(findings), len(chosen))
            findings.append(solver.finding(target))
        tell("Auditing targets", len(findings), len(chosen))
        report = report.model_copy(update={"findings": tuple(findings)})
        return _with_weakest_attack(report, solver, chosen)
    except KeyboardInterrupt:
        partial = report.model_copy(update={"findings": tuple(findings), "complete": False})
        raise AuditInterrupted(partial) from None


def _check_settings(
    goal: Goal, cluster: int | None, threat: Threat, max_targets: int | None, seed: int
) -> None:
    if goal not in ("unflagged", "join"):
        raise InputError(f'The goal is "unflagged" or "join", not {goal!r}.')
    if not isinstance(threat, Threat):
        raise InputError(f"The threat must be an ld50.Threat, not {threat!r}.")
    for name, value, least in (
        ("cluster", cluster, 0),
        ("max_targets", max_targets, 1),
        ("seed", -1 if seed is None else seed, 0),
    ):
        if value is not None and not (isinstance(value, Integral) and value >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def _resolve(
    detector: Any, training: Training, seed: int
) -> tuple[Any, Recipe | None, tuple[str, ...]]:
    """The real detector and, for a built-in, its full recipe and the names that were picked."""
    recipe = Recipe(name=detector) if isinstance(detector, str) else detector
    if not isinstance(recipe, Recipe):
        return detector, recipe_of(detector, training), ()
    built, picked = build(recipe, training, seed)
    full = recipe.model_copy(update={"parameters": {**recipe.parameters, **picked}})
    return built, full, tuple(picked)


def _has_range(training: Training, threat: Threat) -> bool:
    """False where the threat's own ranges lie wholly outside the data's."""
    try:
        ValidRecords(training, threat.model_copy(update={"in_range": True}), training.rows[0])
    except InputError:
        return False
    return True


def _with_weakest_attack(report: Report, solver: Solver, targets: list[Target]) -> Report:
    """Adds what is measured for the cheapest attack alone."""
    weakest = report.weakest
    if weakest is None or weakest.runs is None:
        return report
    place = next(i for i, finding in enumerate(report.findings) if finding is weakest)
    question = solver.question(targets[place], report.goal, report.threat)
    after = solver.family.subject.false_alarms(question, weakest.runs)
    scene = solver.family.case(question).scene(weakest.runs)
    picture = None if scene is None else picture_of(scene, place)
    return report.model_copy(
        update={"false_alarm_rate_after": float(after.mean()), "picture": picture}
    )
