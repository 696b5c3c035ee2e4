"""What a reproduction yields, and how it is written to a folder."""

import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib import image

from ld50.core.files import write_atomically
from ld50.core.formatting import counted
from ld50.render.document import Cell, Chart, Document, Row, Table, Tone
from ld50.render.formats.html import html_of
from ld50.render.formats.images import png_of

Verdict = Literal["holds", "partly holds", "does not hold"]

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
    document: Document
    tables: Mapping[str, Any]
    """pandas frames, by the name of their CSV file."""
    figures: Mapping[str, Sequence[Chart]]
    """Each figure's panels, by the name of its image."""
    failure: str | None = None
    """Why experiments that were asked for could not run."""

    def save(self, folder: Path) -> None:
        """Into a folder that exists. Nothing is written until everything has been drawn."""
        files: dict[str, str | bytes] = {
            **{f"{name}.csv": _csv(table) for name, table in self.tables.items()},
            **{f"{name}.png": _side_by_side(panels) for name, panels in self.figures.items()},
            PAGE: html_of(self.document),
        }
        for name, content in files.items():
            write_atomically(folder / name, content)


def verdict_of(*parts: bool) -> Verdict:
    return "holds" if all(parts) else "partly holds" if any(parts) else "does not hold"


def claims_table(claims: Iterable[Claim]) -> Table:
    rows = [
        Row([Cell(claim), Cell(verdict, tone=_TONES[verdict]), Cell(method), Cell(ours)])
        for claim, verdict, method, ours in claims
    ]
    return Table(["The paper says", "Here", "The paper's method", "ld50"], rows, "claim")


def tally(claims: Sequence[Claim]) -> str:
    """
    >>> tally([Claim("a", "holds", ""), Claim("b", "partly holds", "")] * 2)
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


def text_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    return Table(headings, [Row([Cell(text) for text in row]) for row in rows])


def mean_of_all(values: Any) -> float:
    """Missing if any is, so that a target with no attack found never drops out of a mean."""
    return float(values.to_numpy(np.float64).mean())


def dose_range(at_least: float, at_most: float, digits: int = 1) -> str:
    """
    >>> dose_range(2, 3), dose_range(2, 2), dose_range(2, np.nan)
    ('2.0 to 3.0', '2.0', '2.0 to –')
    """
    ends = (with_spread(end, digits=digits) for end in (at_least, at_most))
    return " to ".join(dict.fromkeys(ends))


def with_spread(mean: float, spread: float = np.nan, digits: int = 1) -> str:
    """
    >>> with_spread(26.67, 1.44), with_spread(3.0), with_spread(np.nan)
    ('26.7 ± 1.4', '3.0', '–')
    """
    if np.isnan(mean):
        return "–"
    return f"{mean:,.{digits}f}" + ("" if np.isnan(spread) else f" ± {spread:,.{digits}f}")


def footer(seed: int) -> str:
    libraries = (f"{name} {version(name)}" for name in ("ld50", "numpy", "scikit-learn"))
    return f"First seed {seed}; {', '.join(libraries)}."


def _csv(table: Any) -> str:
    return str(table.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def _side_by_side(panels: Sequence[Chart]) -> bytes:
    joined = io.BytesIO()
    pixels = [image.imread(io.BytesIO(png_of(panel))) for panel in panels]
    across = min(len(pixels), _PANELS_ACROSS)
    pixels += [np.ones_like(pixels[0])] * (-len(pixels) % across)
    lines = [np.hstack(pixels[n : n + across]) for n in range(0, len(pixels), across)]
    image.imsave(joined, np.vstack(lines), format="png")
    return joined.getvalue()
