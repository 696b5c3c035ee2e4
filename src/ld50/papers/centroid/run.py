"""Figure 1, from data to page."""

from collections.abc import Sequence
from pathlib import Path

from ld50.core.progress import Progress
from ld50.papers.centroid import synthetic, traffic
from ld50.papers.centroid.charts import figures_of
from ld50.papers.centroid.claims import dimension_claim, traffic_claims
from ld50.papers.centroid.page import page_of
from ld50.papers.results import Reproduction


def reproduce_centroid(
    folder: Path | None,
    seeds: range,
    progress: Progress,
    windows: Sequence[int] = synthetic.WINDOWS,
    dimensions: Sequence[int] = synthetic.DIMENSIONS,
) -> Reproduction:
    """Run the paper's experiments. Without a folder of data, only the synthetic ones run."""
    tables, claims = {}, []
    if folder is not None:
        progress("Reading the data", 0, 1)
        runs, curves = traffic.traffic_runs(traffic.Corpus.read(folder), seeds, progress)
        tables["figure1b"] = traffic.displacement_table(runs, curves)
        tables["http_doses"], tables["http_runs"] = traffic.dose_table(runs), runs
        claims += traffic_claims(runs)
    tables["figure1a"] = synthetic.voronoi_step(seeds[0])
    tables["ball_runs"] = synthetic.dimension_runs(seeds, windows, dimensions, progress)
    tables["figure1c"] = synthetic.dimension_table(tables["ball_runs"])
    claims.append(dimension_claim(tables["figure1c"]))
    figures = figures_of(tables)
    return Reproduction(page_of(tables, figures, claims, seeds), claims, tables, figures)
