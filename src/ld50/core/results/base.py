"""How a result shows itself: in a terminal, in a notebook, as a page and as Markdown."""

from pkgutil import resolve_name
from typing import Any, ClassVar


class Viewable:
    """The renderers are found by name, because they are built on the results and slow to import."""

    story: ClassVar[str]
    """The module of `ld50.render` whose `document_of` words this result."""

    def __repr__(self) -> str:
        return str(self._view("formats.terminal:text_of")).rstrip()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return str(self._view("formats.html:notebook_of"))

    def to_html(self) -> str:
        """One self-contained page."""
        return str(self._view("formats.html:html_of"))

    def to_markdown(self) -> str:
        return str(self._view("formats.markdown:markdown_of"))

    def charts(self) -> dict[str, Any]:
        """The page's charts as Matplotlib figures, by name."""
        return dict(self._view("formats.images:figures_of"))

    def _view(self, renderer: str) -> Any:
        document = resolve_name(f"ld50.render.{self.story}:document_of")(self)
        return resolve_name(f"ld50.render.{renderer}")(document)
