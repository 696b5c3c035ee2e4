"""`ld50.audit`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ld50.core.effort import Effort
from ld50.core.evaluator import Evaluator
from ld50.core.files import FilePath
from ld50.core.progress import Progress
from ld50.core.records import Target
from ld50.core.results.findings import Finding, fits_of
from ld50.core.results.report import Report
from ld50.core.results.studies import Collusion, Knowledge, Study, Transfer
from ld50.core.schema import Cell
from ld50.core.threat import GoalName, Threat
from ld50.engine.attack_picture import picture_of
from ld50.engine.parallel.workers import Workers
from ld50.engine.prepare import AuditPlan, plan_audit
from ld50.engine.refuted_proofs import distrusting_refuted
from ld50.engine.registry import outside_plugins
from ld50.engine.solver import Solver
from ld50.engine.studies.collusion import study_collusion
from ld50.engine.studies.knowledge import study_knowledge
from ld50.engine.studies.transfer import study_transfer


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
    goal: GoalName = "unflagged",
    cluster: int | None = None,
    threat: Threat | None = None,
    label: int | str | None = None,
    normal: Cell | Sequence[Cell] = (),
    max_targets: int | None = 50,
    compare: bool = True,
    max_refits: int | None = None,
    max_seconds: float | None = None,
    knowledge: int = 0,
    attacker_data: Any = None,
    collusion: bool = False,
    versus: Any = (),
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    time_limit: float | None = None,
    journal: FilePath | None = None,
    progress: Progress | None = None,
) -> Report:
    """Find, for each target, the fewest fake training records that hide it.

    Args:
        detector: Your detector, which is never changed; or a `Recipe`, or a built-in's name.
        data: The clean training rows: an array, a sparse matrix, or a pandas or Polars frame.
        targets: The records to hide. By default, the rows that `label` marks as not normal, or
            else the rows of `data` that the detector flags.
        goal: "unflagged", or for a clusterer "join": share a cluster with clean core points.
        cluster: The clean cluster to join, numbered as by scikit-learn. By default any.
        threat: What the attacker may send. By default, any value of each column's type.
        label: The column of `data` that holds labels. Only normal rows are trained on.
        normal: The labels of normal rows. Not needed for 0 and 1, "normal" or "benign".
        max_targets: How many flagged candidates to audit when `targets` is not given.
        compare: Also answer the other goal and, against a refitted scaler, the in-range threat.
        max_refits: Stop searching for a target after this many fits, and keep the best so far.
        max_seconds: The same, after this much time. Either limit, if reached, makes the report
            incomplete.
        knowledge: Rounds of the study of an attacker who has other rows from the same source.
        attacker_data: Those rows. By default each round splits `data` into halves.
        collusion: Also look for one set of poison that hides many targets together.
        versus: Other detectors, as a list or by name in a dict. Each is attacked on the same
            targets, and each one's poison is replayed on all the others.
        seed: The same seed gives the same report.
        workers: How many processes to use. By default, as many cores as would save time.
        scheduler: The address of a Dask scheduler, whose cluster then does the work.
        time_limit: After this many seconds, return what is finished as an incomplete report.
        journal: A folder that keeps the finished work of a run that stops. The same call resumes,
            unless a detector holds your own code.
        progress: Called with a stage's name, the steps done and the steps in all.

    Raises:
        InputError: For bad data or settings, with the cause, the place and the mend.
    """
    with Workers(
        progress, workers=workers, scheduler=scheduler, time_limit=time_limit, journal=journal
    ) as running:
        plan = plan_audit(
            detector,
            data,
            targets,
            goal=goal,
            cluster=cluster,
            threat=threat,
            label=label,
            normal=normal,
            max_targets=max_targets,
            compare=compare,
            max_refits=max_refits,
            max_seconds=max_seconds,
            knowledge=knowledge,
            attacker_data=attacker_data,
            collusion=collusion,
            versus=versus,
            seed=seed,
            progress=progress,
        )
        return run_audit(plan, running)


def run_audit(plan: AuditPlan, workers: Workers | None = None) -> Report:
    """Attack every target, then run the studies."""
    workers, solver, targets = workers or Workers(), plan.solver, plan.targets
    report, finished = plan.report, dict[int, Finding]()
    with workers.on(solver.deployment.data.schema, _inputs(plan)):
        findings = workers.run(
            "Auditing targets",
            lambda n: solver.finding(targets[n]),
            len(targets),
            Finding,
            finished,
        )
        complete = not any(b.cut_short for finding in findings for b in finding.brackets)
        report = _with(report, fits_of(findings), findings=tuple(findings), complete=complete)
        report = _with_weakest_attack(report, solver, targets)
        for section, study, kind in _studies(plan):
            job = partial(_counted, study, plan, findings, workers)
            result = workers.once(f"Studying {section}", job, kind | None)
            complete &= not (result and result.cut_short)
            report = _with(
                report, result.fits if result else 0, complete=complete, **{section: result}
            )
    if workers.stopped:
        kept = tuple(finished[place] for place in sorted(finished))
        report = report.model_copy(update={"findings": kept, "complete": False})
    report = distrusting_refuted(report)
    if workers.interrupted:
        raise AuditInterrupted(report)
    return report


def _with(report: Report, fits: int, **fields: Any) -> Report:
    """Give the report with these fields, and with the fits that they took added to its count."""
    return report.model_copy(update={**fields, "fits": (report.fits or 0) + fits})


def _counted(study: Callable[..., Study | None], *arguments: Any) -> Study | None:
    """Run a study, and add the fits of its replays to those of its searches."""
    with (effort := Effort()).counting():
        result = study(*arguments)
    return result and result.model_copy(update={"fits": result.fits + effort.fits})


def _inputs(plan: AuditPlan) -> Any:
    """All that the results depend on. The report holds the settings and the data's digest."""
    rivals = {name: (r.estimator, r.info.model_dump_json()) for name, r in plan.rivals.items()}
    sample = None if plan.sample is None else plan.sample.digest
    return (
        plan.report.model_dump_json(),
        plan.estimator,
        plan.targets,
        rivals,
        sample,
        outside_plugins(),
    )


def _studies(plan: AuditPlan) -> Iterator[tuple[str, Any, Any]]:
    if plan.report.options.knowledge:
        yield "knowledge", study_knowledge, Knowledge
    if plan.report.options.collusion:
        yield "collusion", study_collusion, Collusion
    if plan.rivals:
        yield "transfer", study_transfer, Transfer


def _with_weakest_attack(report: Report, solver: Solver, targets: list[Target]) -> Report:
    """Adds what is measured for the cheapest attack alone."""
    weakest = report.weakest
    if weakest is None or weakest.runs is None:
        return report
    place = next(i for i, finding in enumerate(report.findings) if finding is weakest)
    evaluator = Evaluator(solver.problem(targets[place]), Effort())
    rate, scene = evaluator.false_alarm_rate(weakest.runs), evaluator.problem.scene(weakest.runs)
    picture = None if scene is None else picture_of(scene, place)
    return _with(report, evaluator.effort.fits, false_alarm_rate_after=rate, picture=picture)
