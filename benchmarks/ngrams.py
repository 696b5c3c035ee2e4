"""Byte n-grams: ld50's transformer against scikit-learn's character vectorizers, in the same run.

    python benchmarks/ngrams.py [--data DIR] [--repeats N]

Each does `fit_transform` to L1-normalised sparse rows, and the best CPU time counts. scikit-learn
gets the payloads already decoded. DIR is searched for CSIC 2010's normal training requests and
apache_access.log.gz. Without it, only generated payloads are used.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

from ld50.data.http import ByteNgrams, read_requests


def workloads(folder):
    rng = np.random.default_rng(0)
    queries = [
        b"GET /item?id=%d&key=%x HTTP/1.1" % tuple(n) for n in rng.integers(10**9, size=(50_000, 2))
    ]
    yield "100 short requests", queries[:100]
    yield "50,000 short requests", queries
    yield "100 random bodies of 10 kB", [rng.bytes(10_000) for _ in range(100)]
    for name, pattern in ("CSIC 2010", "*normalTrafficTraining*"), ("access log", "apache_access*"):
        for path in sorted(folder.rglob(pattern))[:1] if folder else ():
            start = time.process_time()
            requests = read_requests(path)
            print(f"| {name}: read in {time.process_time() - start:.2f} s |")
            yield f"{name}, {len(requests):,}", [r.payload(headers=True) for r in requests]


def best_time(transformer, payloads, repeats):
    times = []
    while len(times) < repeats or sum(times) < 0.2:  # short runs need more tries
        start = time.process_time()
        rows = transformer.fit_transform(payloads)
        times.append(time.process_time() - start)
    return min(times), rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Payloads | n | ld50, ms | TfidfVectorizer, ms | HashingVectorizer, ms | Speed-up |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, raw in workloads(arguments.data):
        # scikit-learn squeezes runs of white space. Doing that first gives all the same work.
        texts = [re.sub(r"\s\s+", " ", payload.decode("latin-1")) for payload in raw]
        payloads = [text.encode("latin-1") for text in texts]
        for n in (1, 3):
            same = {"analyzer": "char", "ngram_range": (n, n), "lowercase": False, "norm": "l1"}
            ours, rows = best_time(ByteNgrams(n), payloads, arguments.repeats)
            exact, expected = best_time(
                TfidfVectorizer(use_idf=False, **same), texts, arguments.repeats
            )
            hashed, _ = best_time(
                HashingVectorizer(alternate_sign=False, **same), texts, arguments.repeats
            )
            if abs(rows[:, :-1] - expected).max() > 1e-12:
                raise SystemExit(f"{name}, n = {n}: the rows differ from scikit-learn's")
            cells = " | ".join(f"{1000 * seconds:,.1f}" for seconds in (ours, exact, hashed))
            print(f"| {name} | {n} | {cells} | {min(exact, hashed) / ours:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
