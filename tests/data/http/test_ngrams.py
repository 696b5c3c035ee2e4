import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import euclidean_distances
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.svm import OneClassSVM

from ld50 import InputError
from ld50.data.http import ByteNgrams, Request

payloads = st.lists(st.lists(st.sampled_from(b"\0a \xff"), max_size=12).map(bytes), min_size=1)


def plain_counts(rows, n):
    grams = CountVectorizer(analyzer=lambda row: [row[i : i + n] for i in range(len(row) - n + 1)])
    return grams.fit_transform(row.decode("latin-1") for row in rows).toarray()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(payloads, st.integers(1, 7))
def test_counts_equal_scikit_learns(rows, n):
    rows = [*rows, b"a" * n]
    counts = ByteNgrams(n, norm=None).fit_transform(rows)
    assert counts.has_canonical_format
    assert np.array_equal(counts.toarray(), np.c_[plain_counts(rows, n), np.zeros(len(rows))])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(payloads, payloads, st.sampled_from(["l1", "l2"]))
def test_new_payloads_keep_their_distance_from_the_training_rows(old, new, norm):
    whole = normalize(plain_counts([*old, *new, b"aa"], 2), norm)[:-1]
    ngrams = ByteNgrams(2, norm)
    distances = euclidean_distances(ngrams.fit_transform(old), ngrams.transform(new))
    expected = euclidean_distances(whole[: len(old)], whole[len(old) :])
    assert distances == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("n", "count", "length"), [(1, 40, 9_000), (2, 40, 9_000), (3, 700, 20), (7, 700, 20)]
)
def test_many_and_long_payloads(n, count, length):
    rng = np.random.default_rng(0)
    rows = [bytes(rng.choice(np.uint8([0, 255, row % 7]), length)) for row in range(count)]
    ngrams = ByteNgrams(n, norm=None).fit(rows)
    assert np.array_equal(ngrams.transform(iter(rows)).toarray()[:, :-1], plain_counts(rows, n))


def test_text_bytes_and_requests_count_alike():
    request = Request(1, "GET /é".encode())
    rows = ByteNgrams(3).fit_transform(pd.Series([request, bytes(request), "GET /é\r\n\r\n"]))
    assert np.ptp(rows.toarray(), axis=0).max() == 0
    assert rows.sum(axis=1) == pytest.approx(1)


def test_names_are_plain_text():
    names = ByteNgrams(2).fit([b"=<\x1b\xff"]).get_feature_names_out()
    assert names.tolist() == ["gram_%1B%FF", "gram_%3C%1B", "gram_%3D%3C", "unseen"]


def test_it_works_as_a_step_of_a_pipeline():
    model = clone(make_pipeline(ByteNgrams(2), OneClassSVM(nu=0.1, gamma=5)))
    model = pickle.loads(pickle.dumps(model.fit([f"/item/{n}" for n in range(50)])))
    usual, odd = model.decision_function(["/item/7", "zzzzzz"])
    assert odd < min(usual, 0)


@pytest.mark.parametrize(
    ("settings", "rows", "cause"),
    [
        ({"n": 8}, [b"a"], "from 1 to 7"),
        ({"n": 1.5}, [b"a"], "whole number"),
        ({"norm": "max"}, [b"a"], "norm"),
        ({}, b"one payload", "a list"),
        ({}, [], "no payloads"),
        ({}, [b"a", 3], "Payload 1 is of type int"),
    ],
)
def test_bad_input_is_refused(settings, rows, cause):
    with pytest.raises(InputError, match=cause):
        ByteNgrams(**settings).fit(rows)
