"""The views that a `Report` offers of itself. Each loads only the libraries that it needs."""

from typing import TYPE_CHECKING

from ld50.core.report import Report
from ld50.render.story import document_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def text(report: Report) -> str:
    from ld50.render.terminal import text_of

    return text_of(document_of(report)).rstrip()


def markdown(report: Report) -> str:
    from ld50.render.markdown import markdown_of

    return markdown_of(document_of(report))


def html(report: Report) -> str:
    from ld50.render.page import html_of

    return html_of(document_of(report))


def notebook(report: Report) -> str:
    from ld50.render.page import notebook_of

    return notebook_of(document_of(report))


def figures(report: Report) -> dict[str, "Figure"]:
    from ld50.render.figures import figure_of

    return {chart.name: figure_of(chart) for chart in document_of(report).charts()}
