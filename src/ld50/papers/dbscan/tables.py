"""The measurements, gathered into the paper's tables and the data of its figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ld50.core.errors import InputError
from ld50.papers.dbscan.measuring import SIZES, DrawResults
from ld50.papers.dbscan.published import KDD, TABLE_2, TABLE_3, TABLE_4, Efforts
from ld50.papers.measuring import mean_and_spread, mean_of_all

EFFORTS = ["actual", "limited", "perfect", "at_least", "at_most"]
_MORE_EFFORTS = ["perfect_counted", "unflagged_at_least", "unflagged_at_most", "gap_in_eps"]
RATES = ["before", "after", "predicted_before", "predicted_after"]
EVASION_FIGURES = {"figure2": "DoS", "figure3": "probe", "figure4": "series"}


class Measurements:
    """The results of all draws, as pandas frames with the columns attack, group and seed."""

    def __init__(self, results: Sequence[DrawResults]) -> None:
        self.draws = pd.DataFrame([result.draw for result in results])
        self.instances = pd.DataFrame([row for result in results for row in result.instances])
        self.false_positives = pd.DataFrame([row for r in results for row in r.false_positives])
        if self.instances.empty:
            raise InputError("DBSCAN flags none of the attacks here.", mend="Try more {seeds}.")

    def tables(self) -> dict[str, Any]:
        """Make each table, and the data of each figure, by the name of its CSV file."""
        kdd, series = self._attacks(*KDD), self._attacks("series")
        # The paper's figures are for Yahoo's data, which comes first, or else its stand-in.
        table4 = self._summary(series, RATES)
        table4.loc[0, [f"paper_{name}" for name in TABLE_4]] = list(TABLE_4.values())
        tables = {"table3": self._efforts(series, {series[0]: TABLE_3}), "table4": table4}
        if kdd:
            tables["table2"] = self._efforts(kdd, TABLE_2)
            starts = {a: group.false_positive_rate for group in KDD.values() for a in group.efforts}
            tables["kdd_false_positives"] = self._summary(kdd, RATES).assign(
                paper_before=[starts[attack] for attack in kdd]
            )
            rates = self.false_positives[self.false_positives["attack"].isin(kdd)]
            by_size = rates.groupby(["attack", "records"], sort=False)[["measured", "predicted"]]
            tables["figure5"] = by_size.mean().reset_index()
        for figure, group in EVASION_FIGURES.items():
            in_group = self.instances[self.instances["group"] == group]
            if len(in_group):
                by_attack = in_group.groupby("attack", sort=False)
                tables[figure] = pd.concat([_evasion(*attack) for attack in by_attack])
        return dict(sorted(tables.items())) | {"instances": self.instances}

    def _attacks(self, *groups: str) -> list[str]:
        return list(self.draws.loc[self.draws["group"].isin(groups), "attack"].unique())

    def _efforts(self, attacks: list[str], published: dict[str, Efforts]) -> Any:
        """Set the attacks' mean efforts beside the published ones."""
        papers = pd.DataFrame(published.values(), index=list(published)).add_prefix("paper_")
        table = self._summary(attacks, EFFORTS + _MORE_EFFORTS).join(papers, on="attack")
        first = ["attack", *EFFORTS, *papers.columns]
        return table[first + [name for name in table.columns if name not in first]]

    def _summary(self, attacks: list[str], columns: list[str]) -> Any:
        """Average each seed's instances, and give the mean and spread of that over the seeds."""
        by_seed = self.instances.groupby(["attack", "seed"])[columns].agg(mean_of_all)
        counts = self.draws.groupby("attack").agg(
            instances=("instances", "sum"),
            examined=("examined", "sum"),
            seeds=("instances", np.count_nonzero),
            false_alarm_rate=("before", "mean"),
        )
        table = pd.concat([mean_and_spread(by_seed.groupby("attack")), counts], axis=1)
        return table.reindex(attacks).rename_axis("attack").reset_index()


def _evasion(attack: Any, instances: Any) -> Any:
    """Give, for each attack size, the share of the instances whose effort is no greater."""
    sizes = np.arange(SIZES[-1] + 1)
    shares = {name: (instances[name].to_numpy() <= sizes[:, None]).mean(1) for name in EFFORTS}
    return pd.DataFrame({"attack": attack, "records": sizes, **shares})
