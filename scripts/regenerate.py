"""Rebuild the generated files that are kept in the repository.

    python scripts/regenerate.py schema picture

"fixture" replaces the saved report of the current format version. Once that version is released,
its fixture must never change: it shows that later releases still open users' reports.
"""

import argparse
import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from ld50.cli import main
from ld50.core.model import Model

ROOT = Path(__file__).resolve().parents[1]
# Read from the source when a model is defined, which is too slow to do at every import.
Model.model_config["use_attribute_docstrings"] = True


def schema():
    from ld50.core.report import Report

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    text = json.dumps(dialect | Report.model_json_schema(), indent=1)
    (ROOT / "docs" / "report.schema.json").write_text(f"{text}\n", encoding="utf-8")


def fixture():
    from ld50.core.report import FORMAT_VERSION

    rng = np.random.default_rng(0)
    flows = pd.DataFrame(
        {
            "seconds": np.r_[rng.normal(5, 1, 120), 9.5, 12, 5].round(3),
            "packets": np.r_[rng.integers(20, 40, 120), 30, 55, 30],
            "protocol": [*rng.choice(["tcp", "udp"], 120), "tcp", "udp", "tcp"],
            "label": ["normal"] * 120 + ["slow", "flood", "mimic"],
        }
    )
    flows.to_csv("flows.csv", index=False)
    run(
        *("audit", "flows.csv", "--label", "label", "-p", "min_samples=6", "--scale", "minmax"),
        *("--collusion", "--knowledge", "1", "--versus", "lof", "--json", "report.json"),
    )
    shutil.copyfile("report.json", ROOT / "tests" / "fixtures" / f"report-v{FORMAT_VERSION}.json")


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
    makers = {maker.__name__: maker for maker in (schema, fixture, picture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", choices=makers)
    wanted = parser.parse_args().files
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in wanted:
            makers[name]()
