"""What a result says, apart from how it looks. Every string is plain text, never markup."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

from ld50.core.formatting import counted, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Item = TypeVar("Item")
Tone = Literal["plain", "bad", "doubt", "good"]


@dataclass(frozen=True)
class Cell:
    text: str
    order: float | None = None
    """What the page sorts by, where the text will not do. It may be infinite."""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


Fact = tuple[str, str | tuple[str, ...] | Bullets]
"""A label and its value: text, names (of which a terminal may show fewer), or several lines."""


@dataclass(frozen=True)
class Facts:
    items: Sequence[Fact]

    def lines(self, most_names: int | None) -> Iterator[tuple[str, Sequence[str]]]:
        for label, value in self.items:
            yield label, value.items if isinstance(value, Bullets) else [listed(value, most_names)]


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    details: Facts | None = None
    """What the page shows when the row is opened."""


@dataclass(frozen=True)
class Table:
    """Worst row first, because a terminal and Markdown show only the first few."""

    headings: Sequence[str]
    rows: Sequence[Row]
    noun: str = "row"

    def rest(self, shown: int | None) -> str:
        """The line under the first `shown` rows, if there are more."""
        hidden = 0 if shown is None else len(self.rows) - shown
        return f"... and {counted(hidden, f'more {self.noun}')}." if hidden > 0 else ""


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Chart:
    """Only the page shows charts, so whatever one says must also stand in words."""

    name: str
    """Its key among the Matplotlib figures."""
    title: str
    caption: str
    draw: Callable[["Axes"], None]


Block = str | Facts | Table | Bullets | Code | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    brief: bool = True
    """Whether a terminal shows it without --verbose."""


@dataclass(frozen=True)
class Alert:
    """A verdict or a warning that must not be missed."""

    text: str
    tone: Tone


@dataclass(frozen=True)
class Tile:
    """A key figure, which the page sets large."""

    label: str
    value: str
    remark: str = ""


@dataclass(frozen=True)
class Document:
    title: str
    subject: str
    """What was examined, in one line."""
    headline: str
    """The answer, in one plain sentence."""
    lead: Sequence[str] = ()
    alerts: Sequence[Alert] = ()
    tiles: Sequence[Tile] = ()
    sections: Sequence[Section] = ()
    footer: str = ""

    def charts(self) -> Iterator[Chart]:
        return (b for section in self.sections for b in section.blocks if isinstance(b, Chart))


def table_of(
    columns: Mapping[str, Callable[[Item], Cell]],
    items: Sequence[Item],
    noun: str,
    describe: Callable[[Item], Facts] | None = None,
) -> Table:
    """One row for each item, without the columns that would be empty."""
    cells = {heading: [cell(item) for item in items] for heading, cell in columns.items()}
    kept = {heading: column for heading, column in cells.items() if any(c.text for c in column)}
    rows = [
        Row(row, describe(item) if describe else None)
        for item, row in zip(items, zip(*kept.values(), strict=True), strict=True)
    ]
    return Table(list(kept), rows, noun)
