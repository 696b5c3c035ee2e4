"""The picture of an attack, as coordinates. It holds counts on a grid, never training rows."""

from ld50.core.model import Model


class Picture(Model):
    finding: int
    """The position in `Report.findings` of the target shown."""
