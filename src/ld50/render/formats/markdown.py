"""A document as GitHub-flavoured Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator

from ld50.core.formatting import printable
from ld50.render.document import Block, Bullets, Code, Document, Facts, Table

MOST_ROWS, MOST_NAMES = 50, 100
_MARKUP = re.compile(r"[\\`*_\[\]<>|#~&$@]|^[-+=]|:(?=//)|(?<=www)\.")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= )")


def markdown_of(document: Document) -> str:
    """Write a document as Markdown, without its charts and tiles."""
    parts = [
        f"## {_escape(document.title)}",
        _escape(document.subject),
        *(f"> {_escape(alert.text)}" for alert in document.alerts),
        f"**{_escape(document.headline)}**",
        "\n".join(f"- {_escape(str(answer))}" for answer in document.answers),
        " ".join(map(_escape, document.lead)),
    ]
    for section in document.sections:
        if blocks := [part for block in section.blocks for part in _block(block)]:
            parts += [f"### {_escape(section.title)}", *blocks]
    return "\n\n".join(filter(None, [*parts, _escape(document.footer)])) + "\n"


def _block(block: Block) -> Iterator[str]:
    match block:
        case str():
            yield _escape(block)
        case Code():
            lines = [printable(line) for line in block.text.splitlines()]
            fence = "`" * (3 + block.text.count("`"))
            yield "\n".join([fence, *lines, fence])
        case Bullets() if block.items:
            yield "\n".join(f"- {_escape(item)}" for item in block.items)
        case Facts():
            yield "\n".join(
                f"- **{_escape(label)}**: {' '.join(map(_escape, lines))}"
                for label, lines in block.lines(MOST_NAMES)
            )
        case Table():
            rows = (_row(cell.text for cell in row.cells) for row in block.rows[:MOST_ROWS])
            yield "\n".join([_row(block.headings), "| --- " * len(block.headings) + "|", *rows])
            yield block.rest(MOST_ROWS)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape, cells))} |"


def _escape(text: str) -> str:
    """Keep text from being read as markup, a link or a mention."""
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)
