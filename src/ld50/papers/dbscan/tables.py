"""The measurements, gathered into the paper's tables and the data of its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ld50.core.errors import InputError
from ld50.papers.dbscan.measuring import SIZES, Measured
from ld50.papers.dbscan.published import KDD, TABLE_2, TABLE_3, TABLE_4, Efforts
from ld50.papers.results import mean_of_all

EFFORTS = ["actual", "limited", "perfect", "at_least", "at_most"]
_MORE_EFFORTS = ["perfect_counted", "unflagged_at_least", "unflagged_at_most", "gap_in_eps"]
_RATES = ["before", "after", "predicted_before", "predicted_after"]
EVASION_FIGURES = {"figure2": "DoS", "figure3": "probe", "figure4": "series"}


@dataclass(frozen=True, eq=False)
class Measurements:
    """pandas frames, each with the columns attack, group and seed."""

    draws: Any
    instances: Any
    false_positives: Any

    @classmethod
    def of(cls, measured: Sequence[Measured]) -> Self:
        instances = pd.DataFrame([row for m in measured for row in m.instances])
        if instances.empty:
            raise InputError("DBSCAN flags none of the attacks in this data. Try more --seeds.")
        rates = pd.DataFrame([row for m in measured for row in m.false_positives])
        return cls(pd.DataFrame([m.draw for m in measured]), instances, rates)

    def attacks(self, *groups: str) -> list[str]:
        return list(self.draws.loc[self.draws["group"].isin(groups), "attack"].unique())

    def of_attacks(self, attacks: Sequence[str]) -> Any:
        return self.instances[self.instances["attack"].isin(attacks)]

    def tables(self) -> dict[str, Any]:
        kdd, series = self.attacks(*KDD), self.attacks("series")
        # The paper's figures are for Yahoo's data, which comes first, or else its stand-in.
        table4 = self._summary(series, _RATES)
        table4.loc[0, [f"paper_{name}" for name in TABLE_4]] = list(TABLE_4.values())
        tables = {"table3": self._efforts(series, {series[0]: TABLE_3}), "table4": table4}
        if kdd:
            tables["table2"] = self._efforts(kdd, TABLE_2)
            starts = {a: group.false_positive_rate for group in KDD.values() for a in group.efforts}
            tables["kdd_false_positives"] = self._summary(kdd, _RATES).assign(
                paper_before=[starts[attack] for attack in kdd]
            )
            rates = self.false_positives[self.false_positives["attack"].isin(kdd)]
            by_size = rates.groupby(["attack", "records"], sort=False)[["measured", "predicted"]]
            tables["figure5"] = by_size.mean().reset_index()
        for figure, group in EVASION_FIGURES.items():
            attacks = [name for name in self.attacks(group) if len(self.of_attacks([name]))]
            if attacks:
                tables[figure] = pd.concat([self._evasion(name) for name in attacks])
        return dict(sorted(tables.items())) | {"instances": self.instances}

    def _efforts(self, attacks: list[str], published: dict[str, Efforts]) -> Any:
        papers = pd.DataFrame(published.values(), index=list(published)).add_prefix("paper_")
        table = self._summary(attacks, EFFORTS + _MORE_EFFORTS).join(papers, on="attack")
        first = ["attack", *EFFORTS, *papers.columns]
        return table[first + [name for name in table.columns if name not in first]]

    def _summary(self, attacks: list[str], columns: list[str]) -> Any:
        """Means over the seeds of each seed's mean, and the standard deviation of those."""
        by_seed = (
            self.instances.groupby(["attack", "seed"])[columns].agg(mean_of_all).groupby("attack")
        )
        counts = self.draws.groupby("attack").agg(
            instances=("instances", "sum"),
            examined=("examined", "sum"),
            seeds=("instances", np.count_nonzero),
            false_alarm_rate=("before", "mean"),
        )
        table = pd.concat(
            [by_seed.agg(mean_of_all), by_seed.std().add_suffix("_sd"), counts], axis=1
        )
        return table.reindex(attacks).rename_axis("attack").reset_index()

    def _evasion(self, attack: str) -> Any:
        """For each attack size, the share of the instances whose effort is no greater."""
        efforts, sizes = self.of_attacks([attack]), np.arange(SIZES[-1] + 1)
        shares = {name: (efforts[name].to_numpy() <= sizes[:, None]).mean(1) for name in EFFORTS}
        return pd.DataFrame({"attack": attack, "records": sizes, **shares})
