"""Byte n-gram frequencies, as a scikit-learn transformer."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self, SupportsBytes
from urllib.parse import quote_from_bytes

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from ld50.core.arrays import Ints
from ld50.core.errors import InputError
from ld50.core.features import LONGEST_NGRAM

Payloads = Iterable[bytes | str | SupportsBytes]

# Small enough that a block's arrays stay in the processor's cache.
_BLOCK_BYTES = 2**17


class ByteNgrams(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns payloads into sparse rows that say how often each run of `n` bytes occurs.

    There is a column for each n-gram that `fit` saw, and a last one, "unseen", for all others.
    It holds the Euclidean length of their frequencies. So a new payload lies exactly as far from
    each training row as it would with a column for every possible n-gram.

    Args:
        n: The bytes in an n-gram, from 1 to 7. A shorter payload is a row of zeros.
        norm: "l1" for frequencies that sum to 1, "l2" for rows of length 1, None for counts.

    >>> ngrams = ByteNgrams(n=2).fit([b"abab"])
    >>> ngrams.get_feature_names_out().tolist()
    ['gram_ab', 'gram_ba', 'unseen']
    >>> ngrams.transform([b"aba", b"abc"]).toarray()
    array([[0.5, 0.5, 0. ],
           [0.5, 0. , 0.5]])
    """

    def __init__(self, n: int = 1, norm: Literal["l1", "l2"] | None = "l1") -> None:
        self.n = n
        self.norm = norm

    def fit(self, X: Payloads, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Payloads, y: Any = None) -> Any:
        rows, self.codes_ = self._frequencies(X)
        rows.resize(rows.shape[0], len(self.codes_) + 1)
        return rows

    def transform(self, X: Payloads) -> Any:
        check_is_fitted(self)
        rows, codes = self._frequencies(X)
        columns = pd.Index(self.codes_).get_indexer(codes)
        seen = _relabelled(rows[:, columns >= 0], columns[columns >= 0], len(self.codes_))
        unseen = rows[:, columns < 0].power(2).sum(axis=1)
        return sparse.hstack([seen, sparse.csr_matrix(np.sqrt(unseen))], format="csr")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray[Any, Any]:
        """Percent-encoded, so that a name is plain text wherever it is written."""
        check_is_fitted(self)
        grams = (code.to_bytes(self.n) for code in self.codes_.tolist())
        names = [f"gram_{quote_from_bytes(gram, safe='')}" for gram in grams]
        return np.array([*names, "unseen"], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _frequencies(self, payloads: Payloads) -> tuple[Any, Ints]:
        """The rows over the n-grams of these payloads alone, and those n-grams in order."""
        if not isinstance(self.n, int | np.integer) or not 1 <= self.n <= LONGEST_NGRAM:
            raise InputError(f"n must be a whole number from 1 to {LONGEST_NGRAM}, not {self.n!r}.")
        if self.norm not in ("l1", "l2", None):
            raise InputError(f'norm must be "l1", "l2" or None, not {self.norm!r}.')
        blocks = [_counts(block, self.n) for block in _blocks(payloads)]
        if not blocks:
            raise InputError("There are no payloads to count n-grams in.")
        codes = np.sort(pd.unique(np.concatenate([own for _, own in blocks])))
        rows = sparse.vstack(
            [_relabelled(counts, codes.searchsorted(own), len(codes)) for counts, own in blocks],
            format="csr",
        )
        if self.norm and len(codes):
            rows = normalize(rows, self.norm, copy=False)
        return rows, codes


def _blocks(payloads: Payloads) -> Iterator[list[bytes]]:
    if isinstance(payloads, bytes | str | pd.DataFrame):
        raise InputError("Give a list of payloads, or one column of them.")
    block: list[bytes] = []
    size = 0
    for place, payload in enumerate(payloads):
        if isinstance(payload, str):
            block.append(payload.encode(errors="surrogateescape"))
        elif isinstance(payload, bytes | bytearray | memoryview) or hasattr(payload, "__bytes__"):
            block.append(bytes(payload))
        else:
            raise InputError(f"Payload {place} is of type {type(payload).__name__}, not bytes.")
        size += len(block[-1])
        if size >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block


def _counts(payloads: list[bytes], n: int) -> tuple[Any, Ints]:
    """Counts with one column for each n-gram that occurs, and those n-grams as numbers."""
    lengths = np.fromiter(map(len, payloads), np.int64, len(payloads))
    columns, codes = pd.factorize(_gram_codes(b"".join(payloads), lengths, n), sort=True)
    starts = np.r_[0, np.cumsum(np.maximum(lengths - n + 1, 0))]
    ones = sparse.csr_matrix((np.ones(len(columns)), columns, starts), (len(payloads), len(codes)))
    # Transposing is a counting sort: it puts a row's repeats side by side in linear time.
    counts = ones.tocsc()
    counts.sum_duplicates()
    return counts.tocsr(), codes


def _gram_codes(joined: bytes, lengths: Ints, n: int) -> Ints:
    """Each n-gram as a big-endian number, but for those that run past the end of a payload."""
    words = np.ndarray(len(joined), ">u8", joined + bytes(8), strides=1)
    within = np.ones(len(joined), bool)
    ends = np.cumsum(lengths)
    for back in range(1, n):
        within[ends[lengths >= back] - back] = False
    return np.asarray(words[within] >> np.uint64(8 * (8 - n)), dtype=np.int64)


def _relabelled(rows: Any, columns: Ints, width: int) -> Any:
    return sparse.csr_matrix(
        (rows.data, columns[rows.indices], rows.indptr), (rows.shape[0], width)
    )
