"""The base of every result: one way to turn it into JSON, to save it and to show it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from ld50.core.files import FilePath, write_atomically

View = Literal["text", "notebook", "html", "markdown", "charts"]


class Result(ABC):
    """What `audit`, `harden`, `scan`, `verify` or `gate` returns. It prints as a summary."""

    renderer: ClassVar[Callable[["Result", View], Any]]
    """Makes one view of a result. The package sets it, since rendering is a higher layer."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the content as plain data."""

    def to_json(self) -> str:
        """Return the content as one line of JSON, with the version of its format."""
        return json.dumps({"format_version": 1, **self.to_dict()}) + "\n"

    def save(self, path: FilePath) -> None:
        """Write the JSON to a file that only its owner can read, since it may hold records."""
        write_atomically(path, self.to_json(), private=True)

    def to_html(self) -> str:
        """Return one self-contained page."""
        return str(Result.renderer(self, "html"))

    def to_markdown(self) -> str:
        """Return GitHub-flavoured Markdown, for a pull request or a job summary."""
        return str(Result.renderer(self, "markdown"))

    def charts(self) -> dict[str, Any]:
        """Return the page's charts as Matplotlib figures, by name."""
        return dict(Result.renderer(self, "charts"))

    def __repr__(self) -> str:
        return str(Result.renderer(self, "text")).rstrip()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return str(Result.renderer(self, "notebook"))
