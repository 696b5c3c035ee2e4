"""The paper's claims, our run of its method, and ld50's brackets, on one page."""

from collections.abc import Sequence
from typing import Any

from ld50.core.formatting import counted, percent
from ld50.papers.centroid.traffic import FARTHEST, NGRAM, OUTLIERS, WINDOW
from ld50.papers.results import (
    Claim,
    claims_table,
    dose_range,
    footer,
    tally,
    text_table,
    with_spread,
)
from ld50.render.document import Alert, Block, Bullets, Chart, Document, Section, Table

_NO_TRAFFIC = (
    "Figure 1(b) did not run. Give --data a folder with CSIC 2010's normalTrafficTraining.txt and "
    "anomalousTrafficTest.txt."
)
_OTHER_TRAFFIC = (
    "The paper's trace is private. Figure 1(b) uses the generated requests of HTTP DATASET CSIC "
    "2010 (Torrano Giménez, Pérez Villegas and Álvarez Marañón), and its anomalous requests in "
    "place of the paper's exploit."
)
_READING = (
    "The paper's text gives no measured values, so only its claims are checked.",
    "Eq. 1 is optimal for one step, not for a whole attack. In few dimensions, attacks that "
    "take the points in another order are cheaper.",
    "A projection takes directions away from the attacker, and so can make the dose look larger "
    "than it is. For a detector that does not project, read the dose in the whole space.",
    "Poison is points in feature space, not requests, and no benign traffic arrives meanwhile.",
)


def page_of(
    tables: dict[str, Any], figures: dict[str, list[Chart]], claims: Sequence[Claim], seeds: range
) -> Document:
    has_traffic = "figure1b" in tables
    sections = [
        Section("The paper's claims", [claims_table(claims)]),
        Section("Figure 1(a): the Voronoi step", figures["figure1a"], brief=False),
    ]
    if has_traffic:
        blocks = [*figures["figure1b"], *_traffic(tables["http_doses"], tables["http_runs"])]
        sections.append(Section("Figure 1(b): displacement against effort, on HTTP", blocks))
    dimensions: list[Block] = [
        *figures["figure1c"],
        _dimensions(tables["figure1c"]),
        "Records per window point, as mean ± standard deviation. The window is drawn from the unit "
        "ball, the radius is 1, and the target is (3, 0, ..., 0).",
    ]
    sections += [
        Section("Figure 1(c): sensitivity to dimension", dimensions, brief=False),
        Section("How to read this", [Bullets(_READING)], brief=False),
    ]
    return Document(
        title="Kloft and Laskov, reproduced",
        subject="A “Poisoning” Attack Against Online Anomaly Detection; "
        + counted(len(seeds), "seed"),
        headline=tally(claims),
        alerts=[Alert(_OTHER_TRAFFIC if has_traffic else _NO_TRAFFIC, "doubt")],
        sections=sections,
        footer=footer(seeds[0]),
    )


def _traffic(table: Any, runs: Any) -> list[Block]:
    doses = text_table(
        ["target", "rule", "space", "dimension", "radii to go", "the paper's attack", "ld50"],
        (
            [
                row.target,
                row.rule,
                row.space,
                f"{row.dimension:,.0f}",
                f"{row.radii:.2f}",
                with_spread(row.greedy, row.greedy_sd, 0),
                dose_range(row.at_least, row.at_most, 0),
            ]
            for row in table.itertuples()
        ),
    )
    return [
        doses,
        f"Records, as mean ± standard deviation. The window is {WINDOW} normal requests as "
        f"{NGRAM}-gram frequencies, and the radius holds all but the {percent(OUTLIERS)} of "
        f"outliers. It flags {percent(runs['flagged'].mean())} of the anomalous requests. A "
        "typical target is any of those. A far one, like an exploit, is among the "
        f"{FARTHEST} farthest.",
    ]


def _dimensions(table: Any) -> Table:
    return text_table(
        ["window", "dimension", "greedy", "ld50's attack", "proved limit"],
        (
            [
                str(row.window),
                str(row.dimension),
                with_spread(row.greedy, row.greedy_sd, 2),
                with_spread(row.at_most, row.at_most_sd, 2),
                with_spread(row.at_least, row.at_least_sd, 2),
            ]
            for row in table.itertuples()
        ),
    )
