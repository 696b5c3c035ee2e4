import pytest
from made_reports import full_report
from markdown_it import MarkdownIt

from ld50.render.document import Bullets, Cell, Code, Document, Facts, Row, Section, Table
from ld50.render.formats.markdown import markdown_of

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.parametrize(
    "text",
    [
        "a|b",
        "<img src=x>",
        "![x](https://example.org/x.png)",
        "*a* _b_ `c` ~~d~~ &amp; \\",
        "# title",
        "1. first",
        "- item",
        "---",
    ],
)
def test_text_stays_text(text):
    blocks = [text, Bullets([text]), Facts([("name", text)]), Table([text], [Row([Cell(text)])])]
    tokens = PARSER.parse(markdown_of(Document("t", "s", "h", sections=[Section("x", blocks)])))
    pieces = [piece for token in tokens for piece in token.children or ()]
    assert {piece.type for piece in pieces} <= {"text", "strong_open", "strong_close"}
    assert sum(piece.content.endswith(text) for piece in pieces) == 5


def test_code_cannot_close_its_fence():
    code = "a = 1\n```\n<b>"
    tokens = PARSER.parse(
        markdown_of(Document("t", "s", "h", sections=[Section("x", [Code(code)])]))
    )
    assert [token.content for token in tokens if token.type == "fence"] == [f"{code}\n"]


def test_many_targets_fit_a_job_summary():
    markdown = full_report(300).to_markdown()
    assert "and 250 more targets" in markdown
    assert len(markdown) < 20_000
