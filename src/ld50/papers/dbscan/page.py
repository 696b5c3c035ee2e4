"""The paper's results, our run of its method, and ld50's brackets, on one page."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.errors import InputError
from ld50.core.formatting import percent
from ld50.papers.dbscan.claims import TOLERANCE
from ld50.papers.dbscan.datasets import KDD_CANDIDATES, STAND_IN
from ld50.papers.dbscan.published import INSTANCES, KDD, MIN_SAMPLES, ROWS, Efforts
from ld50.papers.dbscan.tables import EVASION_FIGURES, RATES
from ld50.papers.results import Claim, TextColumns, dose_range, paper_page, text_table, with_spread
from ld50.render.document import Alert, Block, Bullets, Chart, Document, Section, Table

_COLUMNS = (
    "Records, as this run's mean ± its standard deviation over seeds, with the paper's figure in "
    "brackets. Actual is the shortest prefix of Algorithm 1 that joins the target to a cluster. "
    "Limited and perfect are Theorems 1 and 2. ld50's doses run from proved to replayed."
)
_SERIES = (
    "A row is a step's value, change and seasonal residual, scaled to [0, 1]. Poison is rows in "
    "that space, not a series. The targets are change points, or in NAB the rows of a labelled "
    "window. Only those that DBSCAN flags with no poison count."
)
_NO_YAHOO = (
    "Yahoo S5 needs a signed agreement. Tables 3 and 4 and Figure 4 use a generated stand-in, and "
    "do not reproduce the paper's data."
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
    failure: InputError | None,
) -> Document:
    """Lay out the page. `failure` says why KDD was left out, if it was."""
    alerts = [] if failure is None else [Alert(f"KDD was left out. {failure.cause}", "bad")]
    if STAND_IN in set(tables["table3"]["attack"]):
        alerts.append(Alert(_NO_YAHOO, "doubt"))
    basis, sections = "the time series alone", []
    if "table2" in tables:
        basis = "KDD Cup '99"
        sections.append(Section(f"Table 2: effort on {basis}", _table2(tables["table2"])))
    evasion = [chart for name in EVASION_FIGURES for chart in figures.get(name, ())]
    rates: list[Block] = [
        *figures.get("figure5", ()),
        _rates(pd.concat([tables.get("kdd_false_positives"), tables["table4"]])),
        "The share of the clean rows that is flagged, with the paper's figure in brackets.",
    ]
    sections += [
        Section("Table 3: effort on time series", [_efforts(tables["table3"], "series"), _SERIES]),
        Section("Figures 2 to 4: evasion against attack size", evasion, brief=False),
        Section("Figure 5 and Table 4: false positives", rates, brief=False),
        Section("Why the results differ", [Bullets(_DIFFERENCES)], brief=False),
    ]
    setting = f"DBSCAN with α = {MIN_SAMPLES} on {ROWS} rows"
    subject = f"Anomaly Detection under Poisoning Attacks (2018); {setting}"
    return paper_page("Bhargava and Clifton", subject, seeds, claims, alerts, sections, basis)


def _table2(table: Any) -> list[Block]:
    """Show the efforts on KDD, and say how they were drawn and how far they agree."""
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


def _efforts(table: Any, heading: str) -> Table:
    def effort(name: str, row: Any) -> str:
        published = getattr(row, f"paper_{name}")
        measured = with_spread(getattr(row, name), getattr(row, f"{name}_sd"))
        return measured if np.isnan(published) else f"{measured} ({published:.0f})"

    columns: TextColumns = {
        heading: lambda row: row.attack,
        **{name: partial(effort, name) for name in Efforts._fields},
        "ld50: join": lambda row: dose_range(row.at_least, row.at_most),
        "ld50: unflagged": lambda row: dose_range(row.unflagged_at_least, row.unflagged_at_most),
        "instances": lambda row: f"{row.instances:,}",
    }
    return text_table(table, columns)


def _agreement(table: Any) -> str:
    """Name the efforts that are far from the paper's."""
    far = [
        f"{row['attack']} {name} ({row[name] / row[f'paper_{name}'] - 1:+.0%})"
        for row in table.dropna(subset="actual").to_dict("records")
        for name in Efforts._fields
        if abs(row[name] / row[f"paper_{name}"] - 1) > TOLERANCE
    ]
    return f"More than {percent(TOLERANCE)} from the paper: {', '.join(far) or 'nothing'}."


def _rates(table: Any) -> Table:
    def rate(name: str, row: Any) -> str:
        value, published = getattr(row, name), getattr(row, f"paper_{name}", np.nan)
        measured = "–" if np.isnan(value) else percent(value)
        return measured if np.isnan(published) else f"{measured} ({percent(published)})"

    rates = {name.replace("predicted_", "Eq. 4 "): partial(rate, name) for name in RATES}
    return text_table(table, {"data": lambda row: row.attack, **rates})
