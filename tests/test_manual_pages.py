"""The manual names what exists, and its examples run."""

import inspect
import re
from pathlib import Path

import pytest

import ld50

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", ["README.md", "docs/api.md", "docs/dbscan.md", "docs/guarantees.md"]
)
def test_the_example_runs(page):
    [example] = re.findall(r"```python\n(.*?)```", read(page), re.DOTALL)
    exec(example, {})


def test_the_reference_has_every_public_name_and_keyword():
    words = set(re.findall(r"`(\w+)[`(]", read("docs/api.md")))
    assert {*ld50.__all__, *inspect.signature(ld50.audit).parameters} - words == set()
    assert all(getattr(ld50, name).__doc__ for name in ld50.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read(page)):
        linked = page.parent / path if path else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(linked), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
