"""The figures and curves that a centroid's report shows beside the dose. None is a guarantee."""

from dataclasses import replace

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.results.findings import Curve, Figure, Remarks
from ld50.families.centroid import paper
from ld50.families.centroid.attack.boundary_push import push
from ld50.families.centroid.displacement import Attacker, DisplacementTask
from ld50.families.centroid.proof.projection import MOST_RECORDS
from ld50.kernels.centroid import INFINITE, OLDEST, distances

_SAMPLED_CELLS = 2_000_000
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWN_CELLS = 20, 200, 5_000_000
_SHARES = (0.01, 0.03, 0.1, 0.3)
_SIMULATED_CELLS = 1e9
_ALARM_RISE = 0.05


def published(task: DisplacementTask, greedy: int | None) -> Remarks:
    """Give the paper's two bounds and its greedy attack. "paper" is the one for this rule."""
    size, displacement, rule = task.size, task.displacement, task.window.rule
    figures = {"displacement": Figure(label="Radii to go (D)", value=displacement, unit="number")}
    for key, label, bound, own_rule in (
        ("infinite_bound", "Paper's N(e^D − 1), infinite horizon", paper.infinite_bound, INFINITE),
        ("oldest_bound", "Paper's N·D, oldest-out", paper.oldest_bound, OLDEST),
    ):
        if (value := float(bound(size, displacement))) <= MOST_RECORDS:
            figures["paper" if rule == own_rule else key] = Figure(label=label, value=value)
    if greedy is not None:
        figures["paper"] = Figure(label="Paper's greedy attack", value=greedy)
    return Remarks(figures)


def critical_share(task: DisplacementTask) -> Remarks:
    """Estimate the share of the traffic at which poison balances the benign rows' pull."""
    offsets = (_sample(task.traffic.rows) - task.window.centre) / task.radius
    along = offsets @ (task.target - task.window.centre) / ((task.displacement + 1) * task.radius)
    squares = np.einsum("ij,ij->i", offsets, offsets)
    near = np.linspace(0, min(task.displacement, 3), 61)
    moves = np.r_[near, np.geomspace(near[-1] + 1e-9, task.displacement + 1e-9, 20)]
    pulls = [
        np.mean((move - along) * (squares - 2 * move * along + move**2 <= 1)) for move in moves
    ]
    strongest = max(0.0, float(np.max(pulls)))
    label = "Critical share of the traffic (estimate)"
    share = Figure(label=label, value=strongest / (1 + strongest), unit="share")
    return Remarks({"critical_share": share})


def least_share(task: DisplacementTask, attacker: Attacker, found: int) -> Remarks:
    """Find the least of a few traffic shares at which the attacker still succeeds.

    It is for nearest-out, where benign records seldom evict poison and no balance holds.
    """
    work = found * task.window.points.size
    least = task.traffic.share
    for share in (s for s in _SHARES if s < task.traffic.share and work / s <= _SIMULATED_CELLS):
        thinner = replace(task, traffic=task.traffic._replace(share=share))
        if attacker(thinner, 3 * found).arrived:
            least = share
            break
    label = "Least share of the traffic that was simulated and worked"
    return Remarks({"least_share": Figure(label=label, value=least, unit="share")})


def other_draws(task: DisplacementTask, limit: int, found: int) -> Remarks:
    """Sample random-out's dose over fresh evictions, for an attacker who follows the centre."""
    search = 1 if task.unconstrained else 20  # for a valid record
    work = (task.traffic.length(found) + search * found) * len(task.target)
    count = int(np.clip(_DRAWN_CELLS // work, _FEWEST_DRAWS, _MOST_DRAWS))
    keys = np.random.default_rng(task.traffic.seed).integers(2**63, size=count).tolist()
    attacks = (push(replace(task, window=task.window._replace(key=k)), limit) for k in keys)
    doses = np.sort([len(attack) if attack.arrived else np.inf for attack in attacks])
    figures = {}
    for key, name, level in (("low", "5%", 0.05), ("median", "half", 0.5), ("high", "95%", 0.95)):
        if np.isfinite(dose := float(np.quantile(doses, level, method="inverted_cdf"))):
            label = f"Records that sufficed in {name} of {count} draws of the evictions"
            figures[f"random_{key}"] = Figure(label=label, value=dose)
    steps = np.unique(doses[np.isfinite(doses)])
    curve = Curve(
        title="The dose over random evictions",
        x_label="Poison records",
        y_label="Draws in which the target is hidden",
        x=tuple(steps.tolist()),
        y=tuple((np.searchsorted(doses, steps, "right") / count).tolist()),
        y_unit="share",
    )
    note = "The poison fits one draw of the evictions. In another, the attacker follows the centre."
    return Remarks(figures, {"random": curve} if len(steps) else {}, (note,))


def along_the_attack(task: DisplacementTask, marks: Ints, centres: Floats) -> Remarks:
    """Give the stream's length, and the false alarms at the centre after each count of poison."""
    rows = _sample(task.traffic.rows)
    rates = np.array([np.mean(distances(rows, centre) > task.radius) for centre in centres])
    figures = {}
    if task.traffic.share < 1:
        length = task.traffic.length(int(marks[-1]))
        figures["stream_length"] = Figure(label="Stream length, benign records too", value=length)
    if (raised := np.flatnonzero(rates >= rates[0] + _ALARM_RISE)).size:
        label = "Records by which false alarms have risen 5 points"
        figures["noticed"] = Figure(label=label, value=marks[raised[0]])
    curve = Curve(
        title="False alarms along the attack",
        x_label="Poison records",
        y_label="Training rows flagged",
        x=tuple(marks.tolist()),
        y=tuple(rates.round(6).tolist()),
        y_unit="share",
    )
    return Remarks(figures, {"false_alarms": curve})


def _sample(rows: Floats) -> Floats:
    return np.ascontiguousarray(rows[:: 1 + min(rows.size // _SAMPLED_CELLS, len(rows) // 1000)])
