"""Everything before the first attack: checking the request, the clean fit, and the targets."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral
from typing import Any

from ld50.core.contract import Family
from ld50.core.errors import InputError
from ld50.core.options import Options
from ld50.core.progress import Progress, silent
from ld50.core.recipe import Recipe
from ld50.core.records import Training
from ld50.core.report import DataInfo, DetectorInfo, Report
from ld50.core.schema import Cell
from ld50.core.threat import GoalName, Threat
from ld50.core.valid import ValidRecords
from ld50.data.inputs import prepare
from ld50.detectors.identity import describe, fingerprint
from ld50.detectors.pipelines import check_text_input, scaling_of
from ld50.engine.gaps import fitted_with_gaps
from ld50.engine.recipes import build, recipe_of
from ld50.engine.registry import family_for
from ld50.engine.selection import Target, choose
from ld50.engine.solver import Solver
from ld50.engine.studies.samples import attacker_rows

LEAST_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class Entrant:
    """A real detector, bound to the training data."""

    detector: Any
    family: Family
    info: DetectorInfo


@dataclass(frozen=True, eq=False)
class Begun:
    detector: Any
    solver: Solver
    targets: list[Target]
    report: Report
    """With no findings yet."""
    rivals: dict[str, Entrant]
    sample: Training | None
    """The attacker's own rows, if they were given."""


def begin(
    detector: Any,
    data: Any,
    targets: Any = None,
    *,
    goal: GoalName = "unflagged",
    cluster: int | None = None,
    threat: Threat | None = None,
    label: int | str | None = None,
    normal: Cell | Sequence[Cell] = (),
    attacker_data: Any = None,
    versus: Any = (),
    seed: int = 0,
    progress: Progress | None = None,
    **effort: Any,
) -> Begun:
    """Takes the arguments of `audit`."""
    tell, threat = progress or silent, Threat() if threat is None else threat
    if attacker_data is not None:
        effort["knowledge"] = effort.get("knowledge") or 1
    options, others = Options(**effort), _by_name(versus)
    check_settings(goal, cluster, threat, seed)
    if cluster is not None and (options.knowledge or options.collusion or others):
        raise InputError("Clusters are numbered anew in each fit of a study. Leave cluster out.")
    tell("Fitting the clean data", 0, 1)
    inputs = prepare(data, targets, label, normal)
    training = inputs.training
    ValidRecords(training, threat, training.rows[0])  # a bad threat fails before any work
    sample = attacker_rows(attacker_data, training, label, inputs.normal)
    own = enter(detector, training, seed)
    family = own.family
    if goal not in family.goals:
        raise InputError(f'The goal "{goal}" needs clusters, and {own.info.description} has none.')
    family.check(goal, cluster, threat)
    if options.knowledge:
        _check_sample(own.detector, training, sample, seed)
    rivals = {name: enter(other, training, seed) for name, other in others.items()}
    for rival in rivals.values():
        rival.family.check("unflagged", None, threat)
    false_alarms = family.subject.false_alarms()
    tell("Choosing targets", 0, 1)
    chosen, selection = choose(
        inputs.candidates, family.subject, false_alarms, options.max_targets, seed
    )
    asked = _asked(own, training, goal, threat) if options.compare else ((goal, threat),)
    report = Report(
        detector=own.info,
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
        options=options,
        false_alarm_rate=float(false_alarms.mean()),
        alerts=family.alerts(threat),
        notes=family.notes,
        versions={name: version(name) for name in _libraries(family)},
        findings=(),
    )
    solver = Solver(family, training, asked, cluster, seed, options)
    return Begun(own.detector, solver, chosen, report, rivals, sample)


def short_name(detector: Any) -> str:
    if isinstance(detector, str | Recipe):
        return detector if isinstance(detector, str) else detector.name
    return describe(detector).split(", then ")[-1].split("(")[0].strip()


def check_settings(goal: GoalName, cluster: int | None, threat: Threat, seed: int) -> None:
    if goal not in ("unflagged", "join"):
        raise InputError(f'The goal is "unflagged" or "join", not {goal!r}.')
    if not isinstance(threat, Threat):
        raise InputError(f"The threat must be an ld50.Threat, not {threat!r}.")
    if threat.share < LEAST_SHARE:
        raise InputError(
            f"A share of {threat.share:g} makes the stream too long to replay. "
            f"Use at least {LEAST_SHARE:g}."
        )
    for name, value in (("cluster", 0 if cluster is None else cluster), ("seed", seed)):
        if not (isinstance(value, Integral) and value >= 0):
            raise InputError(f"{name} must be a whole number of at least 0, not {value!r}.")


def _check_sample(detector: Any, training: Training, sample: Training | None, seed: int) -> None:
    """Now, because the study runs last, and its failure would lose the audit."""
    size = max(1, len(training) // 2) if sample is None else len(training)
    rows = (training if sample is None else sample).rows[:size]
    try:
        family_for(detector, Training(training.schema, rows), seed)
    except InputError as error:
        raise InputError(
            f"The study of limited knowledge needs a larger sample (--attacker-data). On the "
            f"attacker's {len(rows):,} rows: {error}"
        ) from None


def _by_name(versus: Any) -> dict[str, Any]:
    if isinstance(versus, Mapping):
        return {str(name): other for name, other in versus.items()}
    named: dict[str, Any] = {}
    for number, other in enumerate(versus if isinstance(versus, list | tuple) else [versus], 2):
        name = short_name(other)
        named[f"{name} {number}" if name in named else name] = other
    return named


def enter(given: Any, training: Training, seed: int) -> Entrant:
    return fitted_with_gaps(lambda rows: _entrant(given, rows, seed), training)


def _entrant(given: Any, training: Training, seed: int) -> Entrant:
    check_text_input(given, training.schema)
    detector, recipe, picked = _resolve(given, training, seed)
    family = family_for(detector, training, seed)
    if family.subject.differs_from_fitted:
        warnings.warn(
            "The detector came fitted, and a refit on this data flags other rows than it does. "
            "The audit describes the refit.",
            stacklevel=7,
        )
    info = DetectorInfo(
        description=describe(detector),
        family=family.name,
        mode=family.subject.mode,
        scaling=family.scaling or scaling_of(detector, bool(training.schema.gaps.any())),
        fingerprint=fingerprint(detector),
        recipe=recipe,
        picked=picked,
    )
    return Entrant(detector, family, info)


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


def _asked(
    own: Entrant, training: Training, goal: GoalName, threat: Threat
) -> tuple[tuple[GoalName, Threat], ...]:
    """The requested goal and threat, then those to compare them with."""
    goals = [goal, *(other for other in own.family.goals if other != goal)]
    threats, in_range = [threat], threat.model_copy(update={"in_range": True})
    if own.info.scaling == "refitted" and not threat.in_range and _is_possible(training, in_range):
        threats.append(in_range)
    return tuple((g, t) for g in goals for t in threats)


def _is_possible(training: Training, threat: Threat) -> bool:
    """False where the threat's own ranges lie wholly outside the data's."""
    try:
        ValidRecords(training, threat, training.rows[0])
    except InputError:
        return False
    return True


def _libraries(family: Family) -> tuple[str, ...]:
    return ("ld50", "numpy", "scipy", "scikit-learn", *family.libraries)
