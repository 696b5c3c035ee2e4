"""Delimited text, record by record."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from ld50.core.errors import InputError
from ld50.data.files.header import Record


@dataclass(frozen=True, eq=False)
class Text:
    """UTF-8 bytes, and how they divide into cells."""

    path: str
    data: bytes
    delimiter: str
    quote: str | None = '"'

    def records(self, strict: bool = False) -> Iterator[Record]:
        reader = csv.reader(
            io.TextIOWrapper(io.BytesIO(self.data), "utf-8", newline=""),
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line}: a quote is left open or out of place, or a cell is "
                f"too long ({' '.join(str(error).split())}). Mend the line."
            ) from None

    def from_line(self, line: int) -> "Text":
        """The same text with blank lines in place of those above `line`."""
        data = b"\n" * (line - 1) + self.data[self.offset(line) :]
        return Text(self.path, data, self.delimiter, self.quote)

    def offset(self, line: int) -> int:
        ends = islice(re.finditer(rb"\r\n?|\n", self.data), line - 1)
        return max((end.end() for end in ends), default=0)
