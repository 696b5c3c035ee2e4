"""A document as text for a terminal or a log."""

import io
from collections.abc import Iterator
from itertools import compress

from rich.console import Console, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from ld50.core.formatting import printable
from ld50.render.document import Block, Bullets, Code, Document, Facts, Row, Table, Tone

BRIEF_ROWS, BRIEF_NAMES = 10, 45
_STYLES: dict[Tone, str] = {"plain": "", "bad": "red", "doubt": "yellow", "good": "green"}
_LOG_WIDTH = 160


def text_of(
    document: Document,
    verbose: bool = False,
    terminal: Console | None = None,
    see: str = "to_html()",
) -> str:
    """Write a document as plain text or, given a terminal, in its colours and to its width.

    Unless `verbose`, long tables are cut short, with a line that names `see` for the rest.
    """
    console = terminal or Console(file=io.StringIO(), width=_LOG_WIDTH, color_system=None)
    with console.capture() as captured:
        for part in _parts(document, verbose, console.width, see):
            # In a log, a sentence stays on one line, where a search can find it.
            console.print(part, soft_wrap=terminal is None and isinstance(part, Text))
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _parts(document: Document, verbose: bool, width: int, see: str) -> Iterator[RenderableType]:
    if document.subject:
        yield from (_text(document.subject), _text(""))
    yield from (_text(alert.text, _STYLES[alert.tone]) for alert in document.alerts)
    yield _text(document.headline, "bold")
    for answer in document.answers:
        text = _text(str(answer))
        start = len(printable(answer.case)) + 2
        text.stylize("bold", start, start + len(answer.value))
        yield from (_text(""), text)
    if document.answers and document.lead:
        yield _text("")
    yield from map(_text, document.lead)
    for section in document.sections:
        if section.brief or verbose:
            parts = [p for block in section.blocks for p in _block(block, verbose, width, see)]
            if parts:
                yield from (_text(""), _text(section.title, "bold"), *parts)


def _block(block: Block, verbose: bool, width: int, see: str) -> Iterator[RenderableType]:
    match block:
        case str():
            yield _text(block)
        case Code():
            yield from (_text(f"    {line}") for line in block.text.splitlines())
        case Bullets() if block.items:
            yield _pairs([("-", item) for item in block.items], gap=1)
        case Facts():
            facts = block.lines(None if verbose else BRIEF_NAMES)
            pairs = [(label * (i == 0), x) for label, lines in facts for i, x in enumerate(lines)]
            yield _pairs(pairs, gap=2)
        case Table():
            shown = None if verbose else BRIEF_ROWS
            yield _table(block if verbose else _fitted(block, width), shown, width)
            if rest := block.rest(shown):
                yield _text(f"{rest} {see} shows all.", "dim")


def _pairs(pairs: list[tuple[str, str]], gap: int) -> Grid:
    """Lay out labels and values in two columns."""
    grid = Grid.grid(padding=(0, gap))
    grid.add_column(style="dim", overflow="fold", max_width=28)
    grid.add_column(overflow="fold")
    for label, value in pairs:
        grid.add_row(_text(label), _text(value))
    return grid


def _fitted(table: Table, width: int) -> Table:
    """Leave out minor columns until the brief table fits."""
    needed = {
        heading: 2 + max(len(heading), *(len(r.cells[n].text) for r in table.rows[:BRIEF_ROWS]), 0)
        for n, heading in enumerate(table.headings)
    }
    for heading in table.minor:
        if sum(needed.values()) > width + 2:
            needed.pop(heading, None)
    kept = [heading in needed for heading in table.headings]
    rows = [Row(list(compress(row.cells, kept))) for row in table.rows[:BRIEF_ROWS]]
    return Table(list(compress(table.headings, kept)), rows)


def _table(table: Table, shown: int | None, width: int) -> Grid:
    """Lay out the first `shown` rows of a table within `width` characters."""
    rows = [[_text(c.text, _STYLES[c.tone]) for c in row.cells] for row in table.rows[:shown]]
    needed = [max((row[i].cell_len for row in rows), default=0) for i in range(len(table.headings))]
    # Where it is tight, headings wrap before any figure does.
    tight = sum(max(n, len(h)) + 2 for n, h in zip(needed, table.headings, strict=True)) > width + 2
    grid = Grid(box=None, pad_edge=False, header_style="dim")
    for heading, cells in zip(table.headings, needed, strict=True):
        most = max([cells, *map(len, heading.split())]) if tight else None
        grid.add_column(_text(heading), overflow="fold", max_width=most)
    for row in rows:
        grid.add_row(*row)
    return grid


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
