"""Experiments 1 to 3, from data to page."""

from pathlib import Path

import pandas as pd

from ld50.core.progress import Progress
from ld50.papers.dbscan.charts import figures_of
from ld50.papers.dbscan.claims import claims_of
from ld50.papers.dbscan.datasets import NoNetworkError, kdd_pools, series_pools
from ld50.papers.dbscan.measuring import measure
from ld50.papers.dbscan.page import page_of
from ld50.papers.dbscan.published import INSTANCES, KDD
from ld50.papers.dbscan.tables import Measurements
from ld50.papers.results import Reproduction


def reproduce_dbscan(
    folder: Path | None, seeds: range, progress: Progress, instances: int = INSTANCES
) -> Reproduction:
    """Without a folder, KDD is fetched; if that fails, the time series still run."""
    progress("Reading the data", 0, 1)
    try:
        pools, failure = kdd_pools(folder), None
    except NoNetworkError as error:
        pools, failure = [], str(error)
    draws = [(pool, seed) for pool in pools + series_pools(folder) for seed in seeds]
    measured = []
    for done, (pool, seed) in enumerate(draws):
        progress(f"Attacking {pool.attack}", done, len(draws))
        measured.append(measure(pool, seed, instances))
    measurements = Measurements.of(measured)
    tables = measurements.tables()
    on_kdd = measurements.of_attacks(measurements.attacks(*KDD))
    claims = claims_of(on_kdd if len(on_kdd) else measurements.instances)
    figures = figures_of(tables)
    page = page_of(tables, figures, claims, seeds, failure)
    return Reproduction(page, tables | {"claims": pd.DataFrame(claims)}, figures, failure)
