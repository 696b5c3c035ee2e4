"""The panels of the paper's Figure 1."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from ld50.families.centroid import paper
from ld50.papers.centroid.synthetic import RADIUS
from ld50.papers.centroid.traffic import PAPERS_SPACE, WHOLE_SPACE
from ld50.render.document import ATTACK, GREY, INK, PROOF, Chart

_EFFORT = "Records per window point"
_WINDOW_COLOURS = ("#a9b4c2", "#7d8b9e", "#4d5b6e", INK)
_CAPTIONS = {
    "one greedy step": "A new point evicts the window point in whose cell it lies. Eq. 1 picks the "
    "corner that carries the centre farthest towards the target. The dashed ball is the next.",
    "the three rules": "The paper's attacks in its 95% projection, as the mean and standard "
    "deviation over the seeds. Dashed lines are its bounds, T = N·D and T = N(exp(D) − 1).",
    "nearest-out by variance kept": "Solid lines are the paper's greedy attack, and dotted ones "
    "ld50's best. A curve is flat once the target is hidden.",
    "the greedy attack": "The effort to hide the target, as the mean and standard deviation over "
    "the data sets.",
    "greedy against ld50": "At the largest window. The true dose lies in the shaded band.",
}


def figures_of(tables: dict[str, Any]) -> dict[str, list[Chart]]:
    """Make the panels of each figure whose table was measured."""

    def panel(name: str, subject: str, draw: Callable[[Any, Axes], None]) -> Chart:
        title = f"Figure 1({name[-1]}): {subject}"
        return Chart(f"{name} {subject}", title, _CAPTIONS[subject], partial(draw, tables[name]))

    drawings: dict[str, dict[str, Callable[[Any, Axes], None]]] = {
        "figure1a": {"one greedy step": _voronoi_step},
        "figure1b": {"the three rules": _rules, "nearest-out by variance kept": _spaces},
        "figure1c": {"the greedy attack": _dimensions, "greedy against ld50": _bracket},
    }
    measured = (name for name in drawings if name in tables)
    return {name: [panel(name, *entry) for entry in drawings[name].items()] for name in measured}


def _voronoi_step(points: Any, axes: Axes) -> None:
    def at(*roles: str) -> Any:
        return points.loc[points["role"].isin(roles), ["x", "y"]].to_numpy()

    window = at("window", "evicted")
    for row, role in enumerate(points["role"][: len(window)]):
        shade = "#f6dcd6" if role == "evicted" else "none"
        axes.fill(*paper.cell_outline(window, row, RADIUS).T, fc=shade, ec="#c5ccd6", lw=0.8)
    before, after, poison = at("centre before")[0], at("centre after")[0], at("poison")[0]
    axes.add_patch(Circle(before, RADIUS, fill=False, ec=GREY, lw=1))
    axes.add_patch(Circle(after, RADIUS, fill=False, ec=PROOF, lw=0.8, ls="--"))
    axes.plot(*window.T, "o", color=GREY, ms=4, label="Window")
    axes.plot(*poison, "o", color=ATTACK, ms=7, label="Poison")
    axes.plot(*np.c_[before, after], "->", color=PROOF, ms=5, markevery=[1], label="Centre")
    axes.plot(*at("target").T, "X", color=INK, ms=9, label="Target")
    axes.plot(*np.c_[before, at("target")[0]], ":", color=GREY, lw=0.8)
    arrow = {"arrowstyle": "->", "color": ATTACK, "shrinkB": 4}
    axes.annotate("", poison, at("evicted")[0], arrowprops=arrow)
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(visible=False)


def _rules(table: Any, axes: Axes) -> None:
    table = table[table["space"] == PAPERS_SPACE]
    names = {"nearest": "Nearest-out", "oldest": "Oldest-out", "infinite": "Infinite"}
    for (rule, name), colour in zip(names.items(), (ATTACK, INK, PROOF), strict=True):
        curve = table[table["rule"] == rule]
        _with_band(axes, curve["effort"], curve["paper"], curve["paper_sd"], colour, name)
    radii = np.linspace(0, table["paper"].max(), 100)
    axes.plot(paper.oldest_bound(1, radii), radii, "--", color=GREY, lw=1, label="Bounds")
    axes.plot(paper.infinite_bound(1, radii), radii, "--", color="#c5ccd6", lw=1)
    _label_displacement(axes, table)


def _spaces(table: Any, axes: Axes) -> None:
    table = table[table["rule"] == "nearest"]
    colours = {PAPERS_SPACE: ATTACK, WHOLE_SPACE: INK}
    for space, curve in table.groupby("space", sort=False):
        colour = colours.get(space, PROOF)
        label = space.removesuffix(" projection").capitalize()
        axes.plot(curve["effort"], curve["paper"], color=colour, lw=1.6, label=label)
        axes.plot(curve["effort"], curve["ld50"], ":", color=colour, lw=1.6)
    axes.plot([], [], ":", color=GREY, lw=1.6, label="ld50")
    _label_displacement(axes, table)


def _label_displacement(axes: Axes, table: Any) -> None:
    axes.set(xlim=(0, table["effort"].max()), xlabel=_EFFORT, ylabel="Displacement in radii")
    axes.set_ylim(bottom=0)


def _dimensions(table: Any, axes: Axes) -> None:
    for (window, curve), colour in zip(table.groupby("window"), _WINDOW_COLOURS, strict=False):
        label = f"N = {window}"
        _with_band(axes, curve["dimension"], curve["greedy"], curve["greedy_sd"], colour, label)
    _label_dimensions(axes, table)


def _bracket(table: Any, axes: Axes) -> None:
    window = table["window"].max()
    curve = table[table["window"] == window]
    x = curve["dimension"]
    axes.plot(x, curve["greedy"], color=INK, lw=2, label=f"Greedy, N = {window}")
    axes.plot(x, curve["at_most"], color=ATTACK, lw=2, label="ld50's attack")
    axes.plot(x, curve["at_least"], color=PROOF, lw=2, label="Proved limit")
    axes.fill_between(x, curve["at_least"], curve["at_most"], color=PROOF, alpha=0.1, lw=0)
    _label_dimensions(axes, table)


def _label_dimensions(axes: Axes, table: Any) -> None:
    axes.set(xscale="log", yscale="log", xlabel="Dimension", ylabel=_EFFORT)
    dimensions, efforts = table["dimension"].unique(), [1, 2, 5, 10, 20]
    axes.set_xticks(dimensions, map(str, dimensions))
    axes.set_yticks(efforts, map(str, efforts))
    axes.minorticks_off()


def _with_band(axes: Axes, x: Any, mean: Any, spread: Any, colour: str, label: str) -> None:
    axes.plot(x, mean, color=colour, lw=2, label=label)
    axes.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.12, lw=0)
