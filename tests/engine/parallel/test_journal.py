import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sklearn
from elsewhere import python
from manual import run_examples
from refitting import FAR, Sigmas, blob, stacked
from sklearn.cluster import DBSCAN
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import ld50
from ld50.engine.parallel import journal
from ld50.engine.solver import Solver

TARGETS = stacked(FAR, -FAR, FAR * 2)


def clusters(eps=0.9):
    return make_pipeline(StandardScaler(), DBSCAN(eps=eps))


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

        settings = {"detector": clusters(), "data": blob(), "targets": TARGETS, "journal": tmp_path}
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
    studies = {"knowledge": 1, "collusion": True, "versus": {"Other": clusters(0.8)}}
    whole = audit(**studies)
    searches = len(solved)
    solved.clear()
    for stop in (("Attacking with limited knowledge", 1), ("Attacking detector Other", 2)):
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
        {"detector": clusters(0.9 + 1e-12)},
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
    other = journal.installation() | {"ld50's code": "other"}
    monkeypatch.setattr(journal, "installation", lambda: other)
    audit()
    assert solved == [0, 1, 0, 1, 2]


def test_other_settings_of_scikit_learn_reuse_nothing(audit, solved):
    audit(AFTER_TWO)
    with sklearn.config_context(working_memory=1):
        audit()
    assert solved == [0, 1, 0, 1, 2]


def test_another_installed_package_changes_the_digest(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    before = journal.digest(None)
    (tmp_path / "plugin-1.0.dist-info").mkdir()
    assert journal.digest(None) != before


def unchanged(rows):
    return rows


def distance(one, other):
    return float(np.linalg.norm(one - other))


@pytest.mark.parametrize(
    "own",
    [
        {"detector": Sigmas()},
        {"detector": type("DBSCAN", (DBSCAN,), {})()},
        {"detector": make_pipeline(FunctionTransformer(unchanged), DBSCAN())},
        {"versus": [Sigmas()]},
    ],
    ids=["detector", "namesake", "step", "rival"],
)
def test_with_the_users_own_code_a_run_starts_afresh_and_says_so(audit, solved, tmp_path, own):
    with pytest.warns(UserWarning, match="next run starts afresh.*cannot know what .* reads"):
        audit(AFTER_TWO, **own)
    assert not list(tmp_path.iterdir())
    audit(**own)
    assert solved[:5] == [0, 1, 0, 1, 2]


@pytest.mark.parametrize(
    "detector",
    [
        DBSCAN(metric=distance),
        DBSCAN(metric=lambda one, other: 0),
        DBSCAN(metric=partial(distance)),
        DBSCAN(metric=Sigmas().flags),
        DBSCAN(metric=np.vectorize(distance)),
        FunctionTransformer(os.getenv),
        FunctionTransformer(open),
        CountVectorizer(input="filename"),
        ld50.Partitioned(Sigmas()),
    ],
)
def test_code_that_may_read_anything_is_found_wherever_it_is(detector):
    with pytest.raises(journal.NotResumableError):
        journal.digest(detector)


def test_a_replaced_method_counts_as_the_users_own_code(monkeypatch):
    monkeypatch.setattr(DBSCAN, "fit", unchanged)
    with pytest.raises(journal.NotResumableError, match="DBSCAN"):
        journal.digest(DBSCAN())


def test_every_built_in_can_be_resumed_with_the_same_digest_in_every_process():
    code = """
import numpy as np, pandas as pd, ld50
from ld50.data.split import prepare
from ld50.engine.parallel.journal import digest
from ld50.engine.builtin_pipelines import build
from ld50.engine.builtin_detectors import BUILDERS

rows = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 2)), columns=["a", "b"])
training = prepare(rows.assign(c=list("xyz") * 33), None, None, ()).training
for name in BUILDERS:
    print(digest(build(ld50.Recipe(name=name, scale="standard", frozen=True), training, 0)[0]))
"""
    one, other = (python(code, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12")
    assert (one.returncode, one.stdout) == (0, other.stdout), one.stderr
    assert len(set(one.stdout.split())) > 5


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
    run_examples("docs/guide/large-audits.md")
    assert not list(Path("unfinished").iterdir())
