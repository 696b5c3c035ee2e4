import itertools

import numpy as np
import pandas as pd
import pytest
from pyod.models.knn import KNN
from refitting import FAR, Lonely, Sigmas, blob, evaluator_of, stacked
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50
from ld50.core.options import AuditOptions, HardenOptions, RunOptions, ScanOptions
from ld50.core.records import Records
from ld50.engine.audit import AuditInterrupted
from ld50.engine.parallel.workers import Workers

TARGETS = stacked(FAR, -FAR, FAR * 2)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("audit", AuditOptions),
        ("audit", RunOptions),
        ("harden", HardenOptions),
        ("harden", RunOptions),
        ("scan", ScanOptions),
    ],
)
def test_a_public_function_takes_and_documents_each_declared_option(function, options):
    function = getattr(ld50, function)
    assert dict(options()).items() <= function.__kwdefaults__.items()
    assert all(name in function.__doc__ for name in options.model_fields)


def test_callbacks_get_the_empty_report_and_each_finding():
    started, found = [], {}
    report = ld50.audit(
        Sigmas(), blob(), TARGETS, on_start=started.append, on_finding=found.__setitem__
    )
    assert [(r.findings, r.complete, r.data) for r in started] == [((), False, report.data)]
    assert found == dict(enumerate(report.findings))


def test_open_workers_keep_the_journals_until_their_block_ends(tmp_path):
    with Workers(journal=tmp_path) as workers:
        for targets in FAR, TARGETS:
            assert ld50.audit(KNN(), blob(), targets, workers=workers).complete
        assert len(list(tmp_path.iterdir())) == 2
        with pytest.raises(ld50.InputError, match="Give time_limit to the Workers"):
            ld50.audit(KNN(), blob(), FAR, workers=workers, time_limit=5)
    assert not list(tmp_path.iterdir())


def test_invalid_poison_never_reaches_the_detector():
    evaluator, training, rule = evaluator_of(lambda poison: True, threat=ld50.Threat(in_range=True))
    assert not evaluator.offer("cheat", Records.of(training.schema, FAR * 100))
    assert not rule.asked
    assert evaluator.best is None


def test_the_same_poison_is_replayed_once():
    evaluator, training, rule = evaluator_of(lambda poison: True)
    assert evaluator.hides(Records.of(training.schema, FAR, 2))
    assert evaluator.offer("copies", Records.of(training.schema, FAR, 2))
    assert rule.asked == [2]


def test_a_limit_on_refits_returns_the_best_so_far_and_marks_the_report():
    full, cut = (
        ld50.audit(Lonely(19), blob(), FAR, max_refits=most, compare=False) for most in (None, 17)
    )
    assert full.complete
    assert not cut.complete
    assert cut.findings[0].cut_short
    assert cut.findings[0].refits == 17
    assert cut.ld50 > full.ld50


def test_the_limit_on_refits_is_shared_by_a_targets_brackets():
    detector = make_pipeline(StandardScaler(), KNN())
    brackets = ld50.audit(detector, blob(), FAR, max_refits=20).findings[0].brackets
    assert len(brackets) == 3
    assert 10 < sum(bracket.refits for bracket in brackets) <= 20


def test_a_limit_on_time_stops_the_search(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr("time.monotonic", lambda: next(ticks))
    report = ld50.audit(Lonely(20), blob(), FAR, max_seconds=8)
    assert not report.complete
    assert report.findings[0].refits < 8


def test_targets_share_the_refits_that_do_not_depend_on_them():
    fits = []

    class Counting(Sigmas):
        def fit(self, data):
            fits.append(len(data))
            super().fit(data)

    report = ld50.audit(Counting(), blob(), FAR + blob(rows=10) * 0.1, compare=False)
    assert len(fits) < sum(finding.refits for finding in report.findings) / 2


def test_an_interrupted_audit_keeps_the_finished_targets():
    def progress(stage, done, total):
        if stage == "Auditing targets" and done == 2:
            raise KeyboardInterrupt

    with pytest.raises(AuditInterrupted) as raised:
        ld50.audit(Sigmas(), blob(), TARGETS, progress=progress)
    assert len(raised.value.report.findings) == 2
    assert not raised.value.report.complete


def test_candidates_are_distinct_flagged_and_even_over_classes():
    attacks = stacked(FAR + blob(20) * 0.1, -FAR + blob(3) * 0.1, FAR, FAR, np.zeros((1, 3)))
    frame = pd.DataFrame(stacked(blob(), attacks)).assign(
        kind=["normal"] * 150 + ["dos"] * 20 + ["probe"] * 3 + ["dos"] * 3
    )
    report = ld50.audit(KNN(), frame, label="kind", max_targets=6)
    assert sorted(finding.label for finding in report.findings) == ["dos"] * 3 + ["probe"] * 3
    selection = report.selection
    assert (selection.repeated, selection.already_missed, selection.left_out) == (1, 1, 18)


def test_a_reports_settings_repeat_it():
    settings = {"collusion": True, "knowledge": 1, "versus": "knn", "max_refits": 30, "seed": 3}
    report = ld50.audit(Sigmas(), blob(), TARGETS, **settings)
    assert ld50.audit(Sigmas(), blob(), TARGETS, **report.settings()) == report


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"goal": "hide"}, "'unflagged' or 'join'. Change goal"),
        ({"goal": "join"}, "needs clusters"),
        ({"cluster": 0}, "no clusters"),
        ({"threat": "in range"}, "must be an ld50.Threat"),
        ({"threat": ld50.Threat(share=1e-6)}, "too long to replay"),
        ({"seed": None}, "integer. Change seed"),
        ({"max_targets": 0}, "max_targets"),
        ({"max_refits": 0}, "max_refits"),
        ({"max_seconds": -1}, "max_seconds"),
        ({"knowledge": -1}, "knowledge"),
        ({"cluster": 0, "collusion": True}, "Leave cluster out"),
        ({"versus": "nothing"}, 'no detector "nothing"'),
        ({"attacker_data": blob(columns=2)}, "attacker's data"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ld50.InputError, match=message):
        ld50.audit(Sigmas(), blob(), FAR, **settings)
