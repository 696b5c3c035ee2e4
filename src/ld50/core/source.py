"""Where the data came from, so that an audit can be checked against the same files later."""

from ld50.core.model import Model


class Source(Model):
    path: str
    sha256: str
