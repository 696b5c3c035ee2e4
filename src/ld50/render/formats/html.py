"""A document as one self-contained HTML page."""

import base64
import hashlib
from functools import cache
from html import escape
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from ld50.core.formatting import printable
from ld50.render.document import Block, Chart, Document
from ld50.render.formats.images import svg_of

_LIMITS = {"MOST_NAMES": 500, "PRINTED_ROWS": 100, "UNSCROLLED_ROWS": 12}


def html_of(document: Document) -> str:
    """Write a document as a page that loads nothing and runs only its own script."""
    script = _asset("page.js")
    return _template().render(
        document=document,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def notebook_of(document: Document) -> str:
    """Put the page in a frame, so that its styles and the notebook's leave each other alone."""
    return (
        f'<iframe title="{escape(document.title)}" sandbox="allow-scripts" '
        'style="width:100%;height:760px;border:1px solid #d9dee5;resize:vertical" '
        f'srcdoc="{escape(html_of(document))}"></iframe>'
    )


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"by_kind": _by_kind, "image": _image}
    return environment.from_string(_asset("page.html"), _LIMITS)


def _by_kind(blocks: list[Block]) -> list[tuple[str, list[Block]]]:
    """Group neighbouring blocks of one kind, so that charts can stand side by side."""
    return [(kind.__name__, list(group)) for kind, group in groupby(blocks, type)]


def _image(chart: Chart) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg_of(chart)).decode()}"


def _asset(name: str) -> str:
    return (files("ld50.render.formats") / "assets" / name).read_text(encoding="utf-8")
