"""Charts as Matplotlib figures and as images, in one style and without touching pyplot."""

import io
import warnings
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from ld50.core.formatting import printable
from ld50.render.document import GREY, INK, Chart, Document

_STYLE: list[Any] = [
    "default",
    {
        "axes.axisbelow": True,
        "axes.edgecolor": "#c5ccd6",
        "axes.grid": True,
        "axes.labelcolor": GREY,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
        "font.size": 10.5,
        "grid.color": "#eaedf1",
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "ld50",  # the same report gives the same bytes
        "text.color": INK,
        "text.parse_math": False,
        "xtick.color": "#c5ccd6",
        "xtick.labelcolor": GREY,
        "ytick.color": "#c5ccd6",
        "ytick.labelcolor": GREY,
    },
]


def figure_of(chart: Chart, titled: bool = True) -> Figure:
    """Draw a chart on a new figure."""
    with style.context(_STYLE):
        figure = Figure(figsize=(5.4, 3.6 if titled else 3.3))
        # Fixed margins: an automatic layout would draw everything twice more.
        figure.subplots_adjust(left=0.14, right=0.975, bottom=0.145, top=0.82 if titled else 0.89)
        axes = figure.subplots()
        chart.draw(axes)
        if axes.get_legend_handles_labels()[0]:
            spacing = {"columnspacing": 1.2, "handlelength": 1.4, "handletextpad": 0.5}
            axes.legend(loc="lower left", bbox_to_anchor=(-0.02, 1), ncols=4, **spacing)
        if titled:
            figure.suptitle(printable(chart.title), x=0.14, ha="left", weight="bold")
    return figure


def figures_of(document: Document) -> dict[str, Figure]:
    """Draw every chart of a document, by name."""
    return {chart.name: figure_of(chart) for chart in document.charts()}


def svg_of(chart: Chart) -> bytes:
    """Draw a chart as SVG without its title, which a page sets as text."""
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    return _saved(chart, titled=False, format="svg", metadata=metadata)


def png_of(chart: Chart) -> bytes:
    """Draw a chart as PNG, with its title."""
    return _saved(chart, titled=True, format="png", dpi=150, metadata={"Software": None})


def _saved(chart: Chart, titled: bool, **options: Any) -> bytes:
    image = io.BytesIO()
    with style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser picks the font
        figure_of(chart, titled).savefig(image, **options)
    return image.getvalue()
