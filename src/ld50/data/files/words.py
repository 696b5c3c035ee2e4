"""A column of text as its distinct words, so that each is judged once."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ld50.core.arrays import Ints, Mask
from ld50.data.files.patterns import MISSING, matching


@dataclass(frozen=True, eq=False)
class Words:
    distinct: Any
    """An Arrow array, without spaces around the words. An empty or null cell is the word ""."""
    codes: np.ndarray[Any, Any]
    """Each row's position in `distinct`."""

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.distinct))

    @cached_property
    def present(self) -> Mask:
        return ~matching(self.distinct, MISSING)

    def mostly(self, found: Mask) -> bool:
        """Whether `found` holds for half of the cells, or of the words, that are not missing."""
        found = found & self.present
        return bool(found.any()) and bool(
            2 * found.sum() >= self.present.sum()
            or 2 * self.counts[found].sum() >= self.counts[self.present].sum()
        )

    def mostly_like(self, pattern: str) -> bool:
        return self.mostly(matching(self.distinct, pattern))

    def at(self, row: int) -> str:
        return str(self.distinct[int(self.codes[row])].as_py())


def words_of(column: Any) -> Words:
    if not pa.types.is_dictionary(column.type) or column.null_count:
        column = pc.dictionary_encode(column.cast(pa.large_string()).fill_null(""))
    encoded = column.unify_dictionaries().combine_chunks()
    cells = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.large_string()).fill_null(""))
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        composed = [unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()]
        cells = pa.array(composed, pa.large_string())
    merged = pc.dictionary_encode(cells)
    return Words(merged.dictionary, merged.indices.to_numpy()[encoded.indices.to_numpy()])
