"""The panels of the paper's Figures 2 to 5."""

from functools import partial
from typing import Any

from matplotlib.axes import Axes

from ld50.core.formatting import percent
from ld50.papers.dbscan.published import EVASION_RATE, EVASION_SHARE, KDD, ROWS
from ld50.papers.dbscan.tables import EVASION_FIGURES
from ld50.render.document import ATTACK, GREY, INK, PROOF, Chart

_EVASION_CAPTION = (
    "The share of instances hidden by a given number of records. Algorithm 1 is measured; the "
    "theorems predict it. The pale line is ld50's proved limit."
)
_RATE_CAPTION = (
    "Clean rows flagged while Algorithm 1 runs, averaged over the instances. The attacker stops "
    "once the target has joined."
)


def figures_of(tables: dict[str, Any]) -> dict[str, list[Chart]]:
    """Make the panels of each figure whose table was measured."""
    figures = {n: _evasion_panels(n, tables[n]) for n in EVASION_FIGURES if n in tables}
    if "figure5" in tables:
        figures["figure5"] = [_rate_panel(group, tables["figure5"]) for group in KDD]
    return figures


def _rate_panel(group: str, rates: Any) -> Chart:
    draw = partial(_false_positives, rates[rates["attack"].isin(KDD[group].efforts)])
    return Chart(f"figure5-{group}", f"Figure 5: {group} attacks", _RATE_CAPTION, draw)


def _evasion_panels(name: str, table: Any) -> list[Chart]:
    title = name.replace("figure", "Figure ")
    return [
        Chart(f"{name}-{attack}", f"{title}: {attack}", _EVASION_CAPTION, partial(_evasion, curves))
        for attack, curves in table.groupby("attack", sort=False)
    ]


def _evasion(curves: Any, axes: Axes) -> None:
    step = partial(axes.step, curves["records"], where="post")
    step(curves["actual"], color=INK, lw=2, label="Algorithm 1", zorder=4)
    step(curves["limited"], "--", color=GREY, lw=1.2, label="Theorem 1")
    step(curves["perfect"], ":", color=GREY, lw=1.6, label="Theorem 2")
    step(curves["at_most"], color=ATTACK, lw=1.6, label="ld50", zorder=3)
    step(curves["at_least"], color=PROOF, lw=4, alpha=0.3)
    claimed = EVASION_SHARE * ROWS, EVASION_RATE
    axes.plot(*claimed, "X", color=PROOF, mec="white", ms=9, zorder=5)
    axes.annotate("claimed", claimed, (6, 4), textcoords="offset points", c=PROOF)
    axes.set(xlim=(0, curves["records"].max()), ylim=(-0.03, 1.04))
    axes.set(xlabel="Fake records", ylabel="Evasion")
    axes.yaxis.set_major_formatter(lambda value, _: percent(value))


def _false_positives(rates: Any, axes: Axes) -> None:
    curves = rates.groupby("attack", sort=False)
    for (attack, curve), colour in zip(curves, (INK, ATTACK, PROOF), strict=False):
        axes.plot(curve["records"], curve["measured"], "o-", color=colour, ms=3, label=attack)
        axes.plot(curve["records"], curve["predicted"], "--", color=colour, lw=1.2)
    axes.plot([], [], "--", color=GREY, lw=1.2, label="Eq. 4")
    axes.set(xlabel="Fake records", ylabel="False positives")
    axes.yaxis.set_major_formatter(lambda value, _: percent(max(value, 0)))
