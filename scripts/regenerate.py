"""Rebuild the generated files that are kept in the repository.

    python scripts/regenerate.py schema picture

"fixtures" stores the installed version's reports in tests/fixtures/VERSION, which must already hold
a settings file, ld50.toml. A released version's fixtures never change: they show that later
releases still open users' reports.
"""

import argparse
import json
import shutil
import sys
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import ld50
from ld50.cli import main
from ld50.core.base_models import Stored

ROOT = Path(__file__).resolve().parents[1]
# Read from the source when a model is defined, which is too slow to do at every import.
Stored.model_config["use_attribute_docstrings"] = True


def schema():
    from ld50.core.results.report import Report

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    text = json.dumps(dialect | Report.model_json_schema(), indent=1)
    (ROOT / "docs/reference/report.schema.json").write_text(f"{text}\n", encoding="utf-8")


def fixtures():
    sys.path.insert(0, str(ROOT / "tests" / "support"))
    from stored_audits import COMMANDS, FIXTURES, audits, write_files

    folder = FIXTURES / version("ld50")
    write_files(Path(), folder.name)
    for name, arguments in audits().items():
        ld50.audit(**arguments, workers=1).save(folder / f"{name}.json")
    for name, command in COMMANDS.items():
        run(*command.split(), "--no-resume", "--json", str(folder / f"{name}.json"))


def picture():
    from playwright.sync_api import sync_playwright

    run("demo", "--html", "demo.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 800}, device_scale_factor=1.5)
        page.goto(Path("demo.html").resolve().as_uri())
        first_chart = page.locator("figure").first.bounding_box()
        top = {
            "x": 0,
            "y": 0,
            "width": 1120,
            "height": first_chart["y"] + first_chart["height"] + 16,
        }
        page.screenshot(path=ROOT / "docs" / "report.png", clip=top, full_page=True)


def run(*arguments):
    if code := main([*arguments, "--quiet"]):
        raise SystemExit(code)


if __name__ == "__main__":
    makers = {maker.__name__: maker for maker in (schema, fixtures, picture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", choices=makers)
    wanted = parser.parse_args().files
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in wanted:
            makers[name]()
