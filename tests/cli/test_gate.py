"""A gate that passes has judged everything that it was given."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from ld50 import gate, load_report

DBSCAN = ("-p", "eps=0.15", "-p", "min_samples=12", "--no-compare", "--workers", "1")
GATE = ("--fail-under", "8")
FAR, NEAR = "9,9", "1.14,0.5"


def write(name, *lines, labelled=True):
    """A unit square of normal rows, then the lines."""
    square = [f"{x / 14},{z / 14}" + ",ok" * labelled for x in range(15) for z in range(15)]
    Path(name).write_text("\n".join(["x,z" + ",label" * labelled, *square, *lines]) + "\n")
    return (name, "--label", "label", "--normal", "ok") if labelled else (name,)


def far_rows(count):
    return [f"{5 + row},7,attack" for row in range(count)]


def as_before_the_counts(path):
    stored = json.loads(Path(path).read_text())
    del stored["selection"]["dropped"]
    Path(path).write_text(json.dumps(stored))


def test_a_gate_audits_every_flagged_row(ld50):
    data = write("d.csv", *far_rows(55))
    assert ld50("audit", *data, *DBSCAN, *GATE, "--json", "r.json").code == 0
    assert len(load_report("r.json").findings) == 55
    assert ld50("audit", *data, *DBSCAN, "--json", "r.json").code == 0
    assert len(load_report("r.json").findings) == 50


def test_a_weak_row_outside_the_sample_fails_the_gate(ld50):
    rows = far_rows(55)
    ld50("audit", *write("d.csv", *rows), *DBSCAN, "--json", "r.json")
    sampled = {finding.position - 225 for finding in load_report("r.json").findings}
    rows[min(set(range(55)) - sampled)] = f"{NEAR},attack"
    data = write("d.csv", *rows)
    limited = ld50("audit", *data, *DBSCAN, *GATE, "--max-targets", "50", "--json", "r.json")
    assert limited.code == 3
    assert "5 flagged rows not audited. Audit with --max-targets all" in limited.out
    assert not gate(load_report("r.json"), 8, allow_missed=True)
    assert ld50("report", "r.json", *GATE, "--junit", "j.xml").code == 3
    assert ElementTree.parse("j.xml").getroot().get("errors") == "1"
    assert ld50("audit", *data, *DBSCAN, *GATE).code == 1


def test_a_gate_that_the_sample_fails_stops_there(ld50):
    data = write("d.csv", *far_rows(55))
    assert ld50("audit", *data, *DBSCAN, "--fail-under", "99", "--json", "r.json").code == 1
    assert len(load_report("r.json").findings) == 50


@pytest.mark.parametrize(
    ("line", "lost"),
    [("n/a,3,attack", 1), ("3,3,", 1), ("3,3,ok,extra", 1), ("n/a,3,ok", 0)],
    ids=["an anomaly", "no label", "a broken row", "a normal row"],
)
def test_a_skipped_row_counts_unless_it_is_known_to_be_normal(ld50, line, lost):
    data = write("d.csv", f"{FAR},attack", line)
    result = ld50("audit", *data, *DBSCAN, *GATE, "--skip-invalid", "--json", "r.json")
    assert result.code == (3 if lost else 0)
    assert ("1 possible target left out by --skip-invalid. Mend" in result.out) == bool(lost)
    assert ld50("verify", "r.json").code == 0
    as_before_the_counts("r.json")
    assert ld50("verify", "r.json").code == 0
    assert ld50("report", "r.json", *GATE).code == 3


def test_skipped_rows_count_only_in_the_file_that_the_targets_come_from(ld50):
    data = (*write("d.csv", FAR, "n/a,3", labelled=False), *DBSCAN, "--skip-invalid")
    data += ("--fail-under", "1")
    assert ld50("audit", *data).code == 3
    Path("t.csv").write_text("x,z\n7,7\n")
    assert ld50("audit", *data, "--targets", "t.csv").code == 0
    Path("t.csv").write_text("x,z\n7,7\n1.14,n/a\n")
    assert ld50("audit", *data, "--targets", "t.csv").code == 3


@pytest.mark.parametrize(("first", "dropped"), [("ok", {}), ("spike", {"no_history": 1})])
def test_an_anomaly_at_the_start_of_a_series_is_not_lost(ld50, first, dropped):
    values = np.r_[np.random.default_rng(0).normal(size=60), 50]
    labels = [first, *["ok"] * 59, "spike"]
    pd.DataFrame({"value": values, "label": labels}).to_csv("s.csv", index=False)
    options = ("--series", "--label", "label", "--normal", "ok", "-p", "eps=2", "--json", "r.json")
    assert ld50("audit", "s.csv", *options, "--fail-under", "1").code == (3 if dropped else 0)
    assert load_report("r.json").selection.dropped == dropped
    as_before_the_counts("r.json")
    assert "start of the series" in str(gate(load_report("r.json"), 1))


@pytest.mark.parametrize(("latest", "code"), [(20, 3), (21, 0)])
def test_targets_before_the_latest_requests_are_not_lost(ld50, latest, code):
    def dump(name, paths):
        Path(name).write_text("".join(f"GET /{p} HTTP/1.1\r\nHost: a\r\n\r\n" for p in paths))

    dump("normal.txt", (f"item/{n % 7}" for n in range(30)))
    dump("attacks.txt", ("%27" * (20 + n) for n in range(21)))
    options = ("--http", "--latest", latest, "-p", "eps=0.3", "-p", "min_samples=3", "--no-compare")
    result = ld50("audit", "normal.txt", "--targets", "attacks.txt", *options, "--fail-under", "1")
    assert result.code == code
    assert ("1 possible target left out by --latest" in result.out) == bool(code)
