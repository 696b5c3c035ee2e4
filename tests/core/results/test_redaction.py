"""Marker values are planted in the data, and must show on no page."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytest
from river import anomaly, preprocessing
from sklearn.base import BaseEstimator
from sklearn.cluster import DBSCAN, KMeans
from sklearn.compose import make_column_transformer
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import ld50
from ld50.core.errors import first_line
from ld50.core.results.redaction import plain_description, plain_error
from ld50.core.schema import Column, Schema
from ld50.detectors.fingerprint import describe

USERS = ["zorblax", "quixby@example.org", "o'vrenk [x], y=1"]
NUMBER = 1.734519
MARKERS = ("zorb", "quixby", "vrenk", "7345")
SCHEMA = Schema(
    container="pandas",
    columns=[Column(name="user", kind="category", dtype="object", categories=USERS)],
)
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"size": [NUMBER, *RNG.normal(size=119)], "user": USERS * 40})
TARGETS = pd.DataFrame({"size": [6 + NUMBER % 0.1, 7.734519], "user": USERS[:2]})


@dataclass
class Remembering:
    rows: Any
    limit: float = 0.5


class Complaining(BaseEstimator):
    def fit(self, X, y=None):
        if len(X) > len(DATA):
            raise ValueError(f"Cannot learn {X.iloc[1].user} or {X.iloc[0].tolist()} today")
        return self

    def predict(self, X):
        return np.where(X["size"] > 5, -1, 1)


def encoded(detector, users=USERS):
    encoder = OneHotEncoder(categories=[sorted(users)], sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, [1]), remainder="passthrough"), detector)


def shown(*texts):
    return [marker for marker in MARKERS for text in texts if marker in text]


def pages(result):
    return str(result), result.to_markdown(), result._repr_html_()


@pytest.mark.parametrize(
    "detector",
    [
        ld50.Partitioned(encoded(DBSCAN(0.4)), 3),
        ld50.Partitioned(encoded(DBSCAN(0.4), [f"{u}{n}" for u in USERS for n in range(99)]), 3),
        ld50.RangeChecked(DBSCAN(), {"size": (0, NUMBER)}),
        ld50.VettedClusters(DBSCAN(eps=0.4), 3, trusted=DATA),
        KMeans(2, init=np.full((2, 2), NUMBER)),
        DBSCAN(metric_params={"V": NUMBER}),
        Remembering(DATA),
        Remembering(DATA["user"]),
        Remembering(tuple(USERS)),
        Remembering((NUMBER, NUMBER)),
        Remembering(set(USERS)),
        Remembering(USERS[0]),
        Remembering(DATA.to_dict("records")),
    ],
    ids=lambda detector: type(detector).__name__,
)
def test_a_description_loses_its_values_and_keeps_its_name(detector):
    text = plain_description(describe(detector), SCHEMA)
    assert shown(describe(detector))
    assert not shown(text)
    assert text.startswith(f"{type(detector).__name__}(")
    assert text.count("(") == text.count(")")


@pytest.mark.parametrize(
    "detector",
    [
        make_pipeline(StandardScaler(), DBSCAN(eps=np.float64(3e-6), metric="cosine")),
        ld50.VettedClusters(DBSCAN(eps=0.4), 3),
        ld50.Partitioned(LocalOutlierFactor(novelty=True), 7),
        DBSCAN(metric=lambda a, b: 0),
        FunctionTransformer(np.mean),
        preprocessing.MinMaxScaler() | anomaly.QuantileFilter(anomaly.HalfSpaceTrees(), q=0.9),
    ],
    ids=lambda detector: type(detector).__name__,
)
def test_a_description_with_no_values_stays(detector):
    assert plain_description(describe(detector), SCHEMA) == describe(detector)


@pytest.mark.parametrize(
    "message", [f"unknown: {USERS}", f"no {USERS[0].upper()}.", "so " * 61 + USERS[0], DATA[:1].T]
)
def test_an_error_loses_its_values(message):
    text = plain_error(first_line(ValueError(message)), SCHEMA)
    assert text.startswith("ValueError: ")
    assert not shown(text.lower())


def test_an_audit_shows_no_value_of_a_wrapped_encoder_or_a_rival():
    wrapped = ld50.RangeChecked(encoded(DBSCAN(0.6)), {"size": (-9, 9)})
    report = ld50.audit(wrapped, DATA, TARGETS[:1], versus={"same": wrapped}, compare=False)
    assert shown(report.to_json())
    assert not shown(*pages(report))
    assert "DBSCAN(eps=0.6)" in str(report)


def test_an_audit_shows_no_value_of_a_crash():
    report = ld50.audit(Complaining(), DATA, TARGETS[:1])
    assert shown(report.findings[0].routes[0].crash)
    assert not shown(*pages(report))
    assert "ValueError: Cannot learn … or … today" in " ".join(str(report).split())


def test_a_scan_shows_no_value_of_the_batch_or_the_detector():
    detector = ld50.VettedClusters(encoded(DBSCAN(0.6)), trusted=DATA)
    result = ld50.scan(pd.concat([TARGETS] * 15, ignore_index=True), DATA, detector, TARGETS)
    assert result.alarm
    assert "VettedClusters" in str(result)
    assert not shown(*pages(result))


@pytest.mark.parametrize("last_user", [USERS[0], "zorb only in the targets", None])
def test_hardens_pages_list_no_category_and_their_code_builds_the_same_detector(last_user):
    targets = TARGETS.assign(user=[USERS[0], last_user])
    recipe = ld50.Recipe(name="dbscan", parameters={"eps": 0.6, "min_samples": 5})
    result = ld50.harden(
        recipe, DATA, targets, must_learn=False, max_targets=1, max_refits=6, workers=1
    )
    assert not shown(*pages(result))
    assert result.best.page_code in result.to_markdown()
    rows = pd.concat([DATA, targets], ignore_index=True)
    for option in (result.unchanged, *result.options):
        given = {"targets": targets} if last_user not in USERS else {}
        for code, names in ((option.code, {}), (option.page_code, given)):
            exec(code, names := {"trusted": DATA, **names})
            one, other = (
                getattr(each, "predict" if option.name == "never retrain" else "fit_predict")(rows)
                for each in (names["hardened"], option.detector)
            )
            assert np.array_equal(one, other)
