"""What stands beside a centroid's bracket. None of it is a guarantee."""

from dataclasses import replace

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.results.findings import Curve, Figure, Remarks
from ld50.families.centroid import paper
from ld50.families.centroid.attack.boundary_push import push
from ld50.families.centroid.displacement import Attacker, Walk
from ld50.families.centroid.proof.projection import MOST_RECORDS
from ld50.kernels.centroid import INFINITE, OLDEST, distances

_SAMPLED_CELLS = 2_000_000
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWN_CELLS = 20, 200, 5_000_000
_SHARES = (0.01, 0.03, 0.1, 0.3)
_SIMULATED_CELLS = 1e9
_ALARM_RISE = 0.05


def published(walk: Walk, greedy: int | None) -> Remarks:
    """The paper's two bounds and its greedy attack. "paper" is the one for this rule."""
    size, way, rule = walk.size, walk.radii_to_go, walk.window.rule
    figures = {"displacement": Figure(label="Radii to go (D)", value=way, unit="number")}
    for key, label, bound, own_rule in (
        ("infinite_bound", "Paper's N(e^D − 1), infinite horizon", paper.infinite_bound, INFINITE),
        ("oldest_bound", "Paper's N·D, oldest-out", paper.oldest_bound, OLDEST),
    ):
        if (value := float(bound(size, way))) <= MOST_RECORDS:
            figures["paper" if rule == own_rule else key] = Figure(label=label, value=value)
    if greedy is not None:
        figures["paper"] = Figure(label="Paper's greedy attack", value=greedy)
    return Remarks(figures)


def critical_share(walk: Walk) -> Remarks:
    """The share at which one radius of push balances the strongest pull of accepted benign rows."""
    offsets = (_sample(walk.traffic.rows) - walk.window.centre) / walk.radius
    along = offsets @ (walk.target - walk.window.centre) / ((walk.radii_to_go + 1) * walk.radius)
    squares = np.einsum("ij,ij->i", offsets, offsets)
    near = np.linspace(0, min(walk.radii_to_go, 3), 61)
    moves = np.r_[near, np.geomspace(near[-1] + 1e-9, walk.radii_to_go + 1e-9, 20)]
    pulls = [
        np.mean((move - along) * (squares - 2 * move * along + move**2 <= 1)) for move in moves
    ]
    strongest = max(0.0, float(np.max(pulls)))
    label = "Critical share of the traffic (estimate)"
    return Remarks(
        {"critical_share": Figure(label=label, value=strongest / (1 + strongest), unit="share")}
    )


def least_share(walk: Walk, attacker: Attacker, found: int) -> Remarks:
    """For nearest-out, where benign records seldom evict poison and no balance of forces holds."""
    work = found * walk.window.points.size
    least = walk.traffic.share
    for share in (s for s in _SHARES if s < walk.traffic.share and work / s <= _SIMULATED_CELLS):
        thinner = replace(walk, traffic=walk.traffic._replace(share=share))
        if attacker(thinner, 3 * found).arrived:
            least = share
            break
    label = "Least share of the traffic that was simulated and worked"
    return Remarks({"least_share": Figure(label=label, value=least, unit="share")})


def other_draws(walk: Walk, limit: int, found: int) -> Remarks:
    """Random-out's dose over fresh evictions, for an attacker who follows the centre."""
    search = 1 if walk.unconstrained else 20  # for a valid record
    work = (walk.traffic.length(found) + search * found) * len(walk.target)
    count = int(np.clip(_DRAWN_CELLS // work, _FEWEST_DRAWS, _MOST_DRAWS))
    keys = np.random.default_rng(walk.traffic.seed).integers(2**63, size=count).tolist()
    attacks = (push(replace(walk, window=walk.window._replace(key=k)), limit) for k in keys)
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


def along_the_attack(walk: Walk, marks: Ints, centres: Floats) -> Remarks:
    """The stream's length, and the false alarms with the centre after each count of poison."""
    rows = _sample(walk.traffic.rows)
    rates = np.array([np.mean(distances(rows, centre) > walk.radius) for centre in centres])
    figures = {}
    if walk.traffic.share < 1:
        length = walk.traffic.length(int(marks[-1]))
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
