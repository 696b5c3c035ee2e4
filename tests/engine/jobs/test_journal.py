import json
import os
import runpy
import sys
from pathlib import Path

import pytest
from elsewhere import python
from manual import run_examples
from refitting import FAR, Sigmas, blob, stacked

import ld50
from ld50.engine.jobs import journal, parcels
from ld50.engine.solving import Solver

TARGETS = stacked(FAR, -FAR, FAR * 2)
OWN = """
import enum
from dataclasses import dataclass

import numpy as np

class Side(enum.Enum):
    BOTH = 1

@dataclass
class Own:
    side: Side = Side.BOTH
    _limit: float = 3.5

    def fit(self, data):
        self.names = {"a", "b", "c", "d"}
        self.mean, self.spread = np.mean(data, axis=0), np.std(data, axis=0)

    def flags(self, rows):
        assert "a" in {"a", "b", "c", "d"}
        return (np.abs(rows - self.mean) > self._limit * self.spread).any(axis=1)
"""


@pytest.fixture
def solved(monkeypatch):
    """The targets that were searched."""
    calls, finding = [], Solver.finding
    monkeypatch.setattr(Solver, "finding", lambda s, t: calls.append(t.position) or finding(s, t))
    return calls


@pytest.fixture
def audit(tmp_path):
    def audited(stop=None, **changes):
        def progress(stage, done, total):
            if (stage, done) == stop:
                raise KeyboardInterrupt

        settings = {"detector": Sigmas(), "data": blob(), "targets": TARGETS, "journal": tmp_path}
        try:
            return ld50.audit(**settings | changes, progress=progress)
        except ld50.AuditInterrupted as interruption:
            return interruption.report

    return audited


AFTER_TWO = ("Auditing targets", 2)


def test_a_resumed_audit_repeats_nothing_and_leaves_nothing(audit, solved, tmp_path):
    whole = audit(journal=None)
    assert not audit(AFTER_TWO).complete
    [path] = tmp_path.iterdir()
    assert path.stat().st_mode & 0o777 == 0o600
    assert [json.loads(line)[1] for line in path.read_text().split("\n")[1:]] == [0, 1]
    solved.clear()
    assert audit().model_dump_json() == whole.model_dump_json()
    assert solved == [2]
    assert not list(tmp_path.iterdir())


def test_the_studies_resume_too(audit, solved):
    studies = {"knowledge": 1, "collusion": True, "versus": {"Sigmas": Sigmas(3.0)}}
    whole = audit(**studies)
    searches = len(solved)
    solved.clear()
    for stop in (("Attacking with limited knowledge", 1), ("Attacking detector Sigmas", 2)):
        assert not audit(stop, **studies).complete
    assert audit(**studies).model_dump_json() == whole.model_dump_json()
    assert len(solved) == searches


@pytest.mark.parametrize("damage", [lambda text: text[:-9], lambda text: text[:-9] + b"\0" * 9])
def test_a_torn_line_costs_only_its_own_job(audit, solved, tmp_path, damage):
    whole = audit()
    audit(AFTER_TWO)
    [path] = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    solved.clear()
    audit(AFTER_TWO)
    assert audit() == whole
    assert solved == [1, 2]


@pytest.mark.parametrize(
    "change",
    [
        {"data": blob() + 1e-12},
        {"targets": TARGETS + 1e-12},
        {"detector": Sigmas(3.5 + 1e-12)},
        {"seed": 1},
        {"threat": ld50.Threat(budget=200)},
        {"max_refits": 500},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_request_reuses_nothing(audit, solved, change):
    audit(AFTER_TWO)
    audit(**change)
    assert solved == [0, 1, 0, 1, 2]


def test_another_ld50_reuses_nothing(audit, solved, monkeypatch):
    audit(AFTER_TWO)
    other = parcels.installation() | {"ld50's code": "other"}
    monkeypatch.setattr(parcels, "installation", lambda: other)
    audit()
    assert solved == [0, 1, 0, 1, 2]


@pytest.mark.parametrize(("edit", "again"), [(">", [2]), (">=", [0, 1, 2])])
def test_only_the_same_detector_code_resumes(audit, solved, tmp_path, edit, again):
    file = tmp_path / "own.py"
    file.write_text(OWN)
    audit(AFTER_TWO, detector=runpy.run_path(str(file))["Own"]())
    file.write_text(OWN.replace(">", edit))
    audit(detector=runpy.run_path(str(file))["Own"]())
    assert solved[2:] == again


def test_a_module_that_the_detector_imports_late_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "late.py").write_text("LIMIT = 1")
    monkeypatch.setitem(sys.modules, "late", __import__("late"))
    before = parcels.digest(None)
    (tmp_path / "late.py").write_text("LIMIT = 2")
    assert parcels.digest(None) != before


def test_the_digest_is_the_same_in_every_process():
    code = f"{OWN}\nfrom ld50.engine.jobs.parcels import digest\nown = Own()\nown.fit([[1]])\n"
    seeds = [os.environ | {"PYTHONHASHSEED": seed} for seed in "12"]
    one, other = (python(f"{code}print(digest(own))", env=seed).stdout for seed in seeds)
    assert len(one) == 65
    assert one == other


def test_a_full_disk_costs_no_result(audit, monkeypatch):
    whole = audit()
    monkeypatch.setattr(journal, "_privately", lambda path, flags: os.open("/dev/full", flags))
    with pytest.warns(UserWarning, match="No space left"):
        assert audit() == whole


def test_abandoned_journals_are_removed_and_nothing_else(audit, tmp_path):
    audit(AFTER_TWO, seed=1)
    (tmp_path / "notes.txt").touch()
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    audit(AFTER_TWO, seed=2)
    audit()
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".ld50-journal", ".txt"]


def test_the_library_writes_no_journal_unless_asked(audit, monkeypatch):
    monkeypatch.delattr(journal.Journal, "add")
    assert len(audit(AFTER_TWO, journal=None).findings) == 2


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("docs/scale.md")
    assert not list(Path("unfinished").iterdir())
