"""What the results of `harden` and `scan` share: their JSON form, and their views."""

import json
from abc import ABC, abstractmethod
from copy import copy
from typing import TYPE_CHECKING, Any, Self

from ld50.core.files import FilePath, write_atomically
from ld50.core.results.base import Viewable
from ld50.core.source import feature_notes

if TYPE_CHECKING:
    from ld50.data.files import FileTable

FORMAT_VERSION = 1


class Result(Viewable, ABC):
    notes: tuple[str, ...]

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def with_notes(self, *tables: "FileTable | None") -> Self:
        """A copy that also says how its files were read, and what was left out."""
        notes = []
        for table in filter(None, tables):
            path = table.source.path
            if table.skipped:
                notes.append(f"{path}: unreadable rows left out: {len(table.skipped):,}.")
            if table is tables[0]:
                notes += feature_notes(table.source.options.series, table.source.options.http)
                notes += [
                    f'Column "{name}" is left out: {why}.' for name, why in table.left_out.items()
                ]
        noted = copy(self)
        object.__setattr__(noted, "notes", (*self.notes, *notes))
        return noted

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **self.to_dict()}) + "\n"

    def save(self, path: FilePath) -> None:
        """Write the JSON to a file that only its owner can read."""
        write_atomically(path, self.to_json(), private=True)
