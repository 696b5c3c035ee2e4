"""The commands and the code in the manual, run as they are written."""

import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from manual import ROOT, blocks, run_examples


@pytest.fixture
def follow(ld50, monkeypatch):
    """Runs a page's shell lines, and gives the result of each call of ld50."""
    shutil.copytree(ROOT / "examples" / "ci", "examples/ci")

    def results(page):
        for line in "".join(blocks(page, "sh")).splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "python":
                runpy.run_path(*arguments)
            elif program == "cd":
                monkeypatch.chdir(*arguments)
            else:
                yield ld50(*arguments)

    return lambda page: list(results(page))


def test_the_tutorial(follow):
    results = refitted, frozen, poison, verified, gated = follow("docs/guide/first-audit.md")
    assert [result.code for result in results] == [0] * 5
    assert "hidden with 1 fake record, or by resending 29 recorded rows." in refitted.out
    assert "29 records hide the median target" in frozen.out
    assert "proved exact" in frozen.out
    assert poison.out.startswith('"seconds","packets"\n')
    assert "every figure agrees" in verified.out
    assert "3 targets proved to need at least 25" in gated.out


def test_the_ci_example(follow):
    assert [result.code for result in follow("docs/guide/ci.md")] == [0, 1]
    assert blocks("docs/guide/ci.md", "toml") == [
        Path("examples/ci/ld50.toml").read_text(encoding="utf-8")
    ]
    assert 'failures="3"' in Path("examples/ci/ld50.xml").read_text(encoding="utf-8")


def test_the_python_example(ld50):
    run_examples("docs/guide/results.md")
    assert Path("doses.pdf").read_bytes().startswith(b"%PDF")
