"""What a reproduction yields: its claims, tables and figures, and the page that shows them."""

import io
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import image

from ld50.core.errors import InputError
from ld50.core.files import write_atomically
from ld50.core.formatting import counted
from ld50.render.document import Alert, Cell, Chart, Document, Row, Section, Table, Tone
from ld50.render.formats.html import html_of
from ld50.render.formats.images import png_of

Verdict = Literal["holds", "partly holds", "does not hold"]
TextColumns = Mapping[str, Callable[[Any], object]]
"""For each heading, what to show of a frame's row, which comes as a named tuple."""

PAGE = "index.html"
_TONES: dict[Verdict, Tone] = {"holds": "good", "partly holds": "doubt", "does not hold": "bad"}
_PLURALS = {"holds": "hold", "partly holds": "partly hold", "does not hold": "do not hold"}
_PANELS_ACROSS = 3


class Claim(NamedTuple):
    """Something that a paper states, beside what this run measured."""

    claim: str
    verdict: Verdict
    papers_method: str
    ld50: str = ""


@dataclass(frozen=True, eq=False)
class Reproduction:
    """One run of a paper's experiments."""

    document: Document
    claims: Sequence[Claim]
    tables: Mapping[str, Any]
    """pandas frames, by the name of their CSV file."""
    figures: Mapping[str, Sequence[Chart]]
    """Each figure's panels, by the name of its image."""
    failure: InputError | None = None
    """Why experiments that were asked for could not run."""

    def save(self, folder: Path) -> None:
        """Write every file into a folder that exists, once everything has been drawn."""
        files: dict[str, str | bytes] = {
            f"{name}.csv": table.to_csv(index=False, float_format="%.6g", lineterminator="\n")
            for name, table in {**self.tables, "claims": pd.DataFrame(self.claims)}.items()
        }
        files |= {f"{name}.png": _side_by_side(panels) for name, panels in self.figures.items()}
        for name, content in (files | {PAGE: html_of(self.document)}).items():
            write_atomically(folder / name, content)


def verdict_of(*parts: bool) -> Verdict:
    """Judge a claim by whether all, some or none of its parts hold."""
    return "holds" if all(parts) else "partly holds" if any(parts) else "does not hold"


def paper_page(
    authors: str,
    subject: str,
    seeds: range,
    claims: Sequence[Claim],
    alerts: Sequence[Alert],
    sections: Sequence[Section],
    basis: str = "",
) -> Document:
    """Lay out a reproduction's page, which opens with the claims as judged on `basis`."""
    rows = [
        Row([Cell(claim), Cell(verdict, tone=_TONES[verdict]), Cell(method), Cell(ours)])
        for claim, verdict, method, ours in claims
    ]
    table = Table(["The paper says", "Here", "The paper's method", "ld50"], rows, "claim")
    libraries = (f"{name} {version(name)}" for name in ("ld50", "numpy", "scikit-learn"))
    return Document(
        title=f"{authors}, reproduced",
        subject=f"{subject}; {counted(len(seeds), 'seed')}",
        headline=_tally(claims),
        alerts=alerts,
        sections=[Section(f"The paper's claims{basis and f', on {basis}'}", [table]), *sections],
        footer=f"First seed {seeds[0]}; {', '.join(libraries)}.",
    )


def _tally(claims: Sequence[Claim]) -> str:
    """Count the verdicts, in a sentence.

    >>> _tally([Claim("a", "holds", ""), Claim("b", "partly holds", "")] * 2)
    'Of 4 claims checked, 2 hold and 2 partly hold.'
    """
    counts = Counter(claim.verdict for claim in claims)
    *others, last = (
        f"{counts[verdict]} {verdict if counts[verdict] == 1 else _PLURALS[verdict]}"
        for verdict in _TONES
        if counts[verdict]
    )
    listed = f"{', '.join(others)} and {last}" if others else last
    return f"Of {counted(len(claims), 'claim')} checked, {listed}."


def text_table(frame: Any, columns: TextColumns) -> Table:
    """Show a pandas frame as a table of the page."""
    cells = ([Cell(str(text(row))) for text in columns.values()] for row in frame.itertuples())
    return Table(list(columns), list(map(Row, cells)))


def dose_range(at_least: float, at_most: float, digits: int = 1) -> str:
    """Write a dose from proved to replayed.

    >>> dose_range(2, 3), dose_range(2, 2), dose_range(2, np.nan)
    ('2.0 to 3.0', '2.0', '2.0 to –')
    """
    ends = (with_spread(end, digits=digits) for end in (at_least, at_most))
    return " to ".join(dict.fromkeys(ends))


def with_spread(mean: float, spread: float = np.nan, digits: int = 1) -> str:
    """Write a mean, with its standard deviation if there is one.

    >>> with_spread(26.67, 1.44), with_spread(3.0), with_spread(np.nan)
    ('26.7 ± 1.4', '3.0', '–')
    """
    if np.isnan(mean):
        return "–"
    return f"{mean:,.{digits}f}" + ("" if np.isnan(spread) else f" ± {spread:,.{digits}f}")


def _side_by_side(panels: Sequence[Chart]) -> bytes:
    """Draw the panels as one PNG image."""
    joined = io.BytesIO()
    pixels = [image.imread(io.BytesIO(png_of(panel))) for panel in panels]
    across = min(len(pixels), _PANELS_ACROSS)
    pixels += [np.ones_like(pixels[0])] * (-len(pixels) % across)
    lines = [np.hstack(pixels[n : n + across]) for n in range(0, len(pixels), across)]
    image.imsave(joined, np.vstack(lines), format="png")
    return joined.getvalue()
