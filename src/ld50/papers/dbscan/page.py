"""The paper's results, our run of its method, and ld50's brackets, on one page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.formatting import counted, percent
from ld50.papers.dbscan.claims import TOLERANCE
from ld50.papers.dbscan.datasets import KDD_CANDIDATES, STAND_IN
from ld50.papers.dbscan.published import INSTANCES, KDD, MIN_SAMPLES, ROWS, Efforts
from ld50.papers.dbscan.tables import EVASION_FIGURES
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

_COLUMNS = (
    "Records, as this run's mean ± its standard deviation over seeds, with the paper's figure in "
    "brackets. Actual is the shortest prefix of Algorithm 1 that joins the target to a cluster. "
    "Limited and perfect are Theorems 1 and 2. ld50's doses run from proved to replayed."
)
_FITTED = (
    "The paper does not list its KDD features. Ours ({}) were found by a search for its "
    "false-positive rates, so agreement with Table 2 is partly fitted."
)
_DIFFERENCES = (
    "Each of the paper's figures comes from one draw of the data. Efforts move in steps of α, and "
    "the probes' gaps vary widely, so compare a difference with the spread over seeds.",
    "Theorem 2 saves little. It counts the rows between 2σ + ε and the target under a normal "
    "distribution, and here ε alone is about 2σ for the DoS attacks. The CSV files also count the "
    "region R directly (perfect_counted).",
    "Eq. 4 misses the DoS false positives, because real distances have a heavier tail than the "
    "normal distribution. It overstates their fall, because it widens the cluster in every "
    "direction, while a chain takes in only the rows along one line.",
    "Efforts and false positives depend on the features and on the min-max scale, which one "
    "extreme row can set. Each attack is scaled with its own rows here, so each has its own rate; "
    "the paper gives one rate for a group.",
    "A target near the cluster, with no clean rows around it, costs Algorithm 1 about α records. "
    "Table 3's 19 needs clean rows in the gap, which depends on Yahoo's data and on features that "
    "the paper does not give. With no false positives to begin with, none can fall.",
    "ld50 needs fewer records because a closed ball spans three stacks, not two, and because it "
    "routes over clean rows. To go unflagged, the target need not join any cluster: α − 1 records "
    "beside it make a new one.",
)


def page_of(
    tables: dict[str, Any],
    figures: dict[str, list[Chart]],
    claims: Sequence[Claim],
    seeds: range,
    failure: str | None,
) -> Document:
    alerts = [] if failure is None else [Alert(f"KDD was left out. {failure}", "bad")]
    if STAND_IN in set(tables["table3"]["attack"]):
        alerts.append(
            Alert(
                "Yahoo S5 needs a signed agreement. Tables 3 and 4 and Figure 4 use a generated "
                "stand-in, and do not reproduce the paper's data.",
                "doubt",
            )
        )
    basis = "KDD Cup '99" if "table2" in tables else "the time series alone"
    sections = [Section(f"The paper's claims, on {basis}", [claims_table(claims)])]
    if "table2" in tables:
        sections.append(Section("Table 2: effort on KDD Cup '99", _table2(tables["table2"])))
    evasion = [chart for name in EVASION_FIGURES for chart in figures.get(name, ())]
    rates: list[Block] = [
        *figures.get("figure5", ()),
        _rates(pd.concat([tables.get("kdd_false_positives"), tables["table4"]])),
        "The share of the clean rows that is flagged, with the paper's figure in brackets.",
    ]
    sections += [
        Section("Table 3: effort on time series", _table3(tables["table3"])),
        Section("Figures 2 to 4: evasion against attack size", evasion, brief=False),
        Section("Figure 5 and Table 4: false positives", rates, brief=False),
        Section("Why the results differ", [Bullets(_DIFFERENCES)], brief=False),
    ]
    return Document(
        title="Bhargava and Clifton, reproduced",
        subject=f"Anomaly Detection under Poisoning Attacks (2018); DBSCAN with α = {MIN_SAMPLES} "
        f"on {ROWS} rows; {counted(len(seeds), 'seed')}",
        headline=tally(claims),
        alerts=alerts,
        sections=sections,
        footer=footer(seeds[0]),
    )


def _table2(table: Any) -> list[Block]:
    features = "; ".join(
        f"{name}: {', '.join(map(str, group.features))} at ε = {group.eps}"
        for name, group in KDD.items()
    )
    return [
        _efforts(table, "attack"),
        _COLUMNS,
        _agreement(table),
        _FITTED.format(features),
        f"Each seed draws {ROWS} distinct normal rows and {KDD_CANDIDATES} attack rows, and takes "
        f"the first {INSTANCES} of those that DBSCAN flags. The paper has every instance flagged; "
        f"here {table['instances'].sum():,} of the {table['examined'].sum():,} examined were.",
    ]


def _table3(table: Any) -> list[Block]:
    return [
        _efforts(table, "series"),
        "A row is a step's value, change and seasonal residual, scaled to [0, 1]. Poison is rows "
        "in that space, not a series. The targets are change points, or in NAB the rows of a "
        "labelled window. Only those that DBSCAN flags with no poison count.",
    ]


def _efforts(table: Any, heading: str) -> Table:
    def effort(row: Any, name: str) -> str:
        published = row[f"paper_{name}"]
        return with_spread(row[name], row[f"{name}_sd"]) + (
            "" if np.isnan(published) else f" ({published:.0f})"
        )

    return text_table(
        [heading, *Efforts._fields, "ld50: join", "ld50: unflagged", "instances"],
        (
            [
                row["attack"],
                *(effort(row, name) for name in Efforts._fields),
                dose_range(row["at_least"], row["at_most"]),
                dose_range(row["unflagged_at_least"], row["unflagged_at_most"]),
                f"{row['instances']:,}",
            ]
            for row in table.to_dict("records")
        ),
    )


def _agreement(table: Any) -> str:
    far = [
        f"{row['attack']} {name} ({row[name] / row[f'paper_{name}'] - 1:+.0%})"
        for row in table.dropna(subset="actual").to_dict("records")
        for name in Efforts._fields
        if abs(row[name] / row[f"paper_{name}"] - 1) > TOLERANCE
    ]
    return f"More than {percent(TOLERANCE)} from the paper: {', '.join(far) or 'nothing'}."


def _rates(table: Any) -> Table:
    def rate(row: Any, name: str) -> str:
        published = row.get(f"paper_{name}", np.nan)
        measured = "–" if np.isnan(row[name]) else percent(row[name])
        return measured + ("" if np.isnan(published) else f" ({percent(published)})")

    names = ("before", "after", "predicted_before", "predicted_after")
    return text_table(
        ["data", "before", "after", "Eq. 4 before", "Eq. 4 after"],
        ([row["attack"], *(rate(row, n) for n in names)] for row in table.to_dict("records")),
    )
