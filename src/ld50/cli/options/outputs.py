"""Where results go."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ld50.cli.console import emit, show
from ld50.cli.grouping import option
from ld50.core.errors import InputError
from ld50.core.output import check_outputs, write_atomically

if TYPE_CHECKING:
    from ld50.render.document import Document

OUTPUT = 'Output (a FILE of "-" is standard output)'
_STANDARD_OUTPUT = (Path("-"), Path("/dev/stdout"))


@dataclass(frozen=True)
class Outputs:
    """Every field that holds a path is an output, also in a subclass."""

    json: Annotated[
        Path | None, option(OUTPUT, "Write the whole result as JSON.", metavar="FILE")
    ] = None
    html: Annotated[
        Path | None, option(OUTPUT, "Write one self-contained page.", metavar="FILE")
    ] = None
    markdown: Annotated[
        Path | None, option(OUTPUT, "Write Markdown, for a job summary.", metavar="FILE")
    ] = None
    verbose: Annotated[bool, option(OUTPUT, "Print every row and section.", "--verbose", "-v")] = (
        False
    )
    quiet: Annotated[bool, option(OUTPUT, "Print no summary and no progress.", "--quiet", "-q")] = (
        False
    )

    def check(self, inputs: Iterable[Path | None]) -> None:
        """Call this before the work, so that none is lost to a bad path."""
        paths = {f"--{name}": path for name, path in self._paths.items()}
        files = {name: path for name, path in paths.items() if path not in _STANDARD_OUTPUT}
        if len(piped := [name for name in paths if name not in files]) > 1:
            raise InputError(f"{' and '.join(piped)} cannot share standard output. Name a file.")
        check_outputs(files, filter(None, inputs))

    def deliver(self, document: "Document", contents: Mapping[str, Callable[[], str]]) -> None:
        """Write the files and print the summary. `contents` makes all but HTML and Markdown."""
        makers = {"html": lambda: _html(document), "markdown": lambda: _markdown(document)}
        failures = []
        for name, path in self._paths.items():
            try:
                content = {**makers, **contents}[name]()
                if path in _STANDARD_OUTPUT:
                    emit(content, "utf-8")
                else:
                    write_atomically(path, content)
            except InputError as error:  # the other files still save the work
                failures.append(error)
        if not self.quiet and not set(self._paths.values()) & set(_STANDARD_OUTPUT):
            show(document, self.verbose)
        if failures:
            raise failures[0]

    @property
    def _paths(self) -> dict[str, Path]:
        return {name: path for name, path in vars(self).items() if isinstance(path, Path)}


def _html(document: "Document") -> str:
    from ld50.render.page import html_of

    return html_of(document)


def _markdown(document: "Document") -> str:
    from ld50.render.markdown import markdown_of

    return markdown_of(document)
