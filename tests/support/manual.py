"""The manual's pages, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/**/*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read(page), re.DOTALL)


def run_examples(page):
    """Runs the page's Python from top to bottom, and gives the names that it defines."""
    names, examples = {}, blocks(page, "python")
    assert examples
    for example in examples:
        exec(example, names)
    return names
