"""What the results of `harden` and `scan` share: their JSON form, and their views."""

import json
from abc import ABC, abstractmethod
from copy import copy
from os import PathLike
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ld50.core.output import write_atomically

if TYPE_CHECKING:
    from ld50.data.files import FileTable

FORMAT_VERSION = 1


class Result(ABC):
    story: ClassVar[str]
    """The module that words it. By name, because the renderers are built on this package."""

    notes: tuple[str, ...]

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def with_notes(self, *tables: "FileTable | None") -> Self:
        """A copy that also says what was left out of the files behind it."""
        notes = []
        for table in filter(None, tables):
            path = table.source.path
            if table.skipped:
                notes.append(f"{path}: unreadable rows left out: {len(table.skipped):,}.")
            if table is tables[0]:
                notes += [
                    f'Column "{name}" is left out: {why}.' for name, why in table.left_out.items()
                ]
        noted = copy(self)
        object.__setattr__(noted, "notes", (*self.notes, *notes))
        return noted

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **self.to_dict()}) + "\n"

    def save(self, path: str | PathLike[str]) -> None:
        write_atomically(path, self.to_json())

    def to_html(self) -> str:
        """One self-contained page."""
        return str(self._view("page:html_of"))

    def to_markdown(self) -> str:
        return str(self._view("markdown:markdown_of"))

    def charts(self) -> dict[str, Any]:
        """The page's charts as Matplotlib figures, by name."""
        figure_of = resolve_name("ld50.render.figures:figure_of")
        return {chart.name: figure_of(chart) for chart in self._document().charts()}

    def __repr__(self) -> str:
        return str(self._view("terminal:text_of")).rstrip()

    def _repr_html_(self) -> str:
        return str(self._view("page:notebook_of"))

    def _document(self) -> Any:
        return resolve_name(f"ld50.render.{self.story}:document_of")(self)

    def _view(self, name: str) -> Any:
        return resolve_name(f"ld50.render.{name}")(self._document())
