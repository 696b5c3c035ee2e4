"""A whole audit of a default IsolationForest, against doubling and bisecting each route by target.

python benchmarks/forest_search.py --data DIR
"""

import argparse
import time
from pathlib import Path

import numpy as np
from detectors import doubled_and_bisected, stably_flagged
from labelled import labelled
from scipy.stats import gmean
from sklearn.ensemble import IsolationForest

import ld50
from ld50.core.threat import REFIT_BUDGET
from ld50.engine.prepare import plan_audit
from ld50.routes.column_statistics import statistics_of
from ld50.routes.near_target import copies
from ld50.routes.portfolio import sized_routes
from ld50.routes.stretch import overflow


def textbook_dose(data, problem):
    """The best of the routes that have a count, each searched alone with scikit-learn itself."""
    training, fits = problem.data, 0
    anchor = statistics_of(training).nearest(problem.target, data[~problem.deployment.false_alarms])
    routes = [copies(problem), overflow(problem)]
    routes += [series for _, series, _ in sized_routes(problem, anchor)]

    def hides(poison):
        nonlocal fits
        if poison is None:
            return False
        fits += 1
        with np.errstate(all="ignore"):
            forest = IsolationForest(random_state=0).fit(np.vstack([data, poison.expanded()]))
        return forest.predict(problem.target[None])[0] == 1

    doses = [
        doubled_and_bisected(lambda count, series=series: hides(series(count)))
        for series in filter(None, routes)
    ]
    return min(filter(None, doses), default=REFIT_BUDGET), fits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--targets", type=int, default=20)
    parser.add_argument("--in-range", action="store_true")
    options = parser.parse_args()
    data, attacks, _ = labelled(options.data, "KDD", 5000, np.random.default_rng(0))
    threat = ld50.Threat(in_range=options.in_range)
    plan = plan_audit(IsolationForest(), data, attacks[:200], threat=threat)
    solver, targets = plan.solver, stably_flagged(plan.solver, plan.targets, options.targets)

    started = time.process_time()
    report = ld50.audit(
        IsolationForest(), data, [target.row for target in targets], threat=threat, workers=1
    )
    seconds = time.process_time() - started
    doses = [finding.at_most or REFIT_BUDGET for finding in report.findings]
    refits = sum(finding.refits for finding in report.findings)
    print(f"ld50: {seconds:.0f} s, {refits} replays, median dose {np.median(doses):g}", flush=True)

    started = time.process_time()
    problems = [solver.problem(target) for target in targets]
    plain, fits = np.transpose([textbook_dose(data, q) for q in problems])
    slower = time.process_time() - started
    print(f"textbook: {slower:.0f} s, {fits.sum()} fits, median dose {np.median(plain):g}")
    print(f"{len(targets)} targets: {seconds / slower:.2f} of the time, ", end="")
    print(f"{gmean(doses / plain):.2f} of the dose (geometric mean)")


if __name__ == "__main__":
    main()
