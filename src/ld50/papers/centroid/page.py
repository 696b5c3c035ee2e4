"""The paper's claims, our run of its method, and ld50's brackets, on one page."""

from collections.abc import Sequence
from typing import Any

from ld50.core.formatting import percent
from ld50.papers.centroid.traffic import FARTHEST, NGRAM, OUTLIERS, WINDOW
from ld50.papers.results import Claim, TextColumns, dose_range, paper_page, text_table, with_spread
from ld50.render.document import Alert, Block, Bullets, Chart, Document, Section

_NO_TRAFFIC = (
    "Figure 1(b) did not run. It needs a folder of data with CSIC 2010's "
    "normalTrafficTraining.txt and anomalousTrafficTest.txt."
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
_TRAFFIC_COLUMNS: TextColumns = {
    "target": lambda row: row.target,
    "rule": lambda row: row.rule,
    "space": lambda row: row.space,
    "dimension": lambda row: f"{row.dimension:,.0f}",
    "radii to go": lambda row: f"{row.radii:.2f}",
    "the paper's attack": lambda row: with_spread(row.greedy, row.greedy_sd, 0),
    "ld50": lambda row: dose_range(row.at_least, row.at_most, 0),
}
_DIMENSION_COLUMNS: TextColumns = {
    "window": lambda row: row.window,
    "dimension": lambda row: row.dimension,
    "greedy": lambda row: with_spread(row.greedy, row.greedy_sd, 2),
    "ld50's attack": lambda row: with_spread(row.at_most, row.at_most_sd, 2),
    "proved limit": lambda row: with_spread(row.at_least, row.at_least_sd, 2),
}


def page_of(
    tables: dict[str, Any], figures: dict[str, list[Chart]], claims: Sequence[Claim], seeds: range
) -> Document:
    """Lay out the page, with a section for each part of Figure 1 that ran."""
    sections = [Section("Figure 1(a): the Voronoi step", figures["figure1a"], brief=False)]
    if "figure1b" in tables:
        traffic: list[Block] = [
            *figures["figure1b"],
            text_table(tables["http_doses"], _TRAFFIC_COLUMNS),
            f"Records, as mean ± standard deviation. The window is {WINDOW} normal requests as "
            f"{NGRAM}-gram frequencies, and the radius holds all but the {percent(OUTLIERS)} of "
            f"outliers. It flags {percent(tables['http_runs']['flagged'].mean())} of the anomalous "
            "requests. A typical target is any of those. A far one, like an exploit, is among the "
            f"{FARTHEST} farthest.",
        ]
        sections.append(Section("Figure 1(b): displacement against effort, on HTTP", traffic))
    dimensions: list[Block] = [
        *figures["figure1c"],
        text_table(tables["figure1c"], _DIMENSION_COLUMNS),
        "Records per window point, as mean ± standard deviation. The window is drawn from the unit "
        "ball, the radius is 1, and the target is (3, 0, ..., 0).",
    ]
    sections += [
        Section("Figure 1(c): sensitivity to dimension", dimensions, brief=False),
        Section("How to read this", [Bullets(_READING)], brief=False),
    ]
    subject = "A “Poisoning” Attack Against Online Anomaly Detection"
    alert = Alert(_OTHER_TRAFFIC if "figure1b" in tables else _NO_TRAFFIC, "doubt")
    return paper_page("Kloft and Laskov", subject, seeds, claims, [alert], sections)
