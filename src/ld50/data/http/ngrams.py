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

from ld50.core.arrays import Floats, Ints
from ld50.core.errors import InputError
from ld50.core.source import LONGEST_NGRAM

Payloads = Iterable[bytes | str | SupportsBytes]

# Small enough that a block's arrays stay in the processor's cache.
_BLOCK_BYTES = 2**15
# Up to this size, a table of all possible n-grams is quicker to fill than a hash table.
_TABLE_CELLS_PER_GRAM = 32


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
        return rows

    def transform(self, X: Payloads) -> Any:
        check_is_fitted(self)
        rows, codes = self._frequencies(X)
        columns = pd.Index(self.codes_).get_indexer(codes)
        known = np.flatnonzero(columns >= 0)
        seen, unseen = rows[:, known], rows[:, np.flatnonzero(columns < 0)]
        seen = sparse.csr_matrix(
            (seen.data, columns[known][seen.indices], seen.indptr),
            (rows.shape[0], len(self.codes_)),
        )
        lengths = sparse.csr_matrix(np.sqrt(unseen.power(2).sum(axis=1)))
        return sparse.hstack([seen, lengths], format="csr")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray[Any, Any]:
        """Name each column by its n-gram, percent-encoded so that it is always plain text."""
        check_is_fitted(self)
        grams = (code.to_bytes(self.n) for code in self.codes_.tolist())
        names = [f"gram_{quote_from_bytes(gram, safe='')}" for gram in grams]
        return np.array([*names, "unseen"], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _frequencies(self, payloads: Payloads) -> tuple[Any, Ints]:
        """Count n-grams. Return the rows, with an empty last column, and the columns' codes."""
        if not isinstance(self.n, int | np.integer) or not 1 <= self.n <= LONGEST_NGRAM:
            raise InputError(f"n must be a whole number from 1 to {LONGEST_NGRAM}, not {self.n!r}.")
        if self.norm not in ("l1", "l2", None):
            raise InputError(f'norm must be "l1", "l2" or None, not {self.norm!r}.')
        blocks = [_counts(block, int(self.n)) for block in _blocks(payloads, int(self.n))]
        if not blocks:
            raise InputError("There are no payloads to count n-grams in.")
        grams, counts, per_row = (np.concatenate(part) for part in zip(*blocks, strict=True))
        columns, codes = _numbered(grams, self.n)
        rows = sparse.csr_matrix(
            (counts, columns, np.r_[0, np.cumsum(per_row)]), (len(per_row), len(codes) + 1)
        )
        return rows if self.norm is None else normalize(rows, self.norm, copy=False), codes


def _blocks(payloads: Payloads, n: int) -> Iterator[list[bytes]]:
    if isinstance(payloads, bytes | str | pd.DataFrame):
        raise InputError("Give a list of payloads, or one column of them.")
    block: list[bytes] = []
    size, most_rows = 0, 2 ** (63 - 8 * n)  # a row's number and an n-gram share 63 bits
    for place, payload in enumerate(payloads):
        if isinstance(payload, bytes):
            block.append(payload)
        elif isinstance(payload, str):
            block.append(payload.encode(errors="surrogateescape"))
        elif isinstance(payload, bytearray | memoryview) or hasattr(payload, "__bytes__"):
            block.append(bytes(payload))
        else:
            raise InputError(f"Payload {place} is of type {type(payload).__name__}, not bytes.")
        size += len(block[-1])
        if size >= _BLOCK_BYTES or len(block) == most_rows:
            yield block
            block, size = [], 0
    if block:
        yield block


def _counts(payloads: list[bytes], n: int) -> tuple[Ints, Floats, Ints]:
    """Count each payload's n-grams. Return their codes, their counts, and how many a row has."""
    lengths = np.fromiter(map(len, payloads), np.int64, len(payloads))
    # With its row's number above each n-gram, one sort brings a row's repeats together.
    row_keys = np.arange(len(payloads)) << 8 * n
    keys = _gram_codes(b"".join(payloads), lengths, n)
    keys |= np.repeat(row_keys, np.maximum(lengths - n + 1, 0))
    if len(payloads) << 8 * n < 2**31:
        keys = keys.astype(np.int32)  # sorts twice as fast
    distinct, counts = np.unique(keys, return_counts=True)
    per_row = np.diff(distinct.searchsorted(row_keys), append=len(distinct))
    return distinct & np.int64(256**n - 1), counts.astype(np.float64), per_row


def _gram_codes(joined: bytes, lengths: Ints, n: int) -> Ints:
    """Encode each n-gram that lies within one payload as a big-endian number."""
    words = np.ndarray(len(joined), ">u8", joined + bytes(8), strides=1)
    within = np.ones(len(joined), bool)
    ends = np.cumsum(lengths)
    for back in range(1, n):
        within[ends[lengths >= back] - back] = False
    return np.asarray(words[within] >> np.uint64(8 * (8 - n)), dtype=np.int64)


def _numbered(grams: Ints, n: int) -> tuple[Any, Ints]:
    """Number the distinct n-grams. Return each n-gram's number, and the sorted distinct ones."""
    if 256**n > _TABLE_CELLS_PER_GRAM * len(grams):
        return pd.factorize(grams, sort=True)  # type: ignore[no-any-return]
    occurs = np.zeros(256**n, bool)
    occurs[grams] = True
    codes, positions = np.flatnonzero(occurs), np.empty(256**n, np.int32)
    positions[codes] = np.arange(len(codes))
    return positions[grams], codes
