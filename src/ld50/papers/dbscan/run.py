"""Experiments 1 to 3, from data to page."""

from itertools import product
from pathlib import Path

from ld50.core.progress import Progress
from ld50.papers.dbscan.charts import figures_of
from ld50.papers.dbscan.claims import claims_of
from ld50.papers.dbscan.datasets import NoNetworkError, kdd_pools, series_pools
from ld50.papers.dbscan.measuring import measure
from ld50.papers.dbscan.page import page_of
from ld50.papers.dbscan.published import INSTANCES, KDD
from ld50.papers.dbscan.tables import Measurements
from ld50.papers.measuring import with_progress
from ld50.papers.results import Reproduction


def reproduce_dbscan(
    folder: Path | None, seeds: range, progress: Progress, instances: int = INSTANCES
) -> Reproduction:
    """Run the paper's experiments. Without a folder KDD is fetched, or else left out."""
    progress("Reading the data", 0, 1)
    try:
        pools, failure = kdd_pools(folder), None
    except NoNetworkError as error:
        pools, failure = [], error
    cases = list(product(pools + series_pools(folder), seeds))
    draws = with_progress(progress, "Attacking {0.attack}", cases)
    tables = Measurements([measure(pool, seed, instances) for pool, seed in draws]).tables()
    on_kdd = tables["instances"][tables["instances"]["group"].isin(KDD)]
    claims, figures = claims_of(on_kdd if len(on_kdd) else tables["instances"]), figures_of(tables)
    page = page_of(tables, figures, claims, seeds, failure)
    return Reproduction(page, claims, tables, figures, failure)
