"""HTTP requests, and finding them in a stream of bytes with llhttp."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import httptools

REQUEST_START = re.compile(rb"[A-Z][A-Z_-]{2,15} (/|\*|[^\s/]+[:/])")


class Request(NamedTuple):
    place: int
    """The line of the file, or the packet of the capture, at which it starts, counted from 1."""
    line: bytes
    headers: tuple[tuple[bytes, bytes], ...] = ()
    body: bytes = b""

    def payload(self, headers: bool = False) -> bytes:
        """The request line and the body, and the headers if asked, with CRLF line ends.

        >>> Request(1, b"GET / HTTP/1.1", ((b"Host", b"a"),)).payload(headers=True)
        b'GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n'
        """
        fields = [name + b": " + value for name, value in self.headers] if headers else []
        return b"\r\n".join([self.line, *fields, b"", self.body])

    def __bytes__(self) -> bytes:
        return self.payload()


class Unreadable(NamedTuple):
    place: int
    cause: str


def parse_stream(pieces: Iterable[tuple[int, bytes]]) -> Iterator[Request | Unreadable]:
    """The requests in consecutive pieces, each given with its place.

    After an error, reading goes on at the next piece that starts like a request.
    """
    reader: _Reader | None = _Reader()
    for place, piece in pieces:
        if reader is None:
            if not REQUEST_START.match(piece):
                continue
            reader = _Reader()
        problem = reader.feed(place, piece)
        if reader.finished:
            yield from reader.finished
            reader.finished.clear()
        if problem:
            yield problem
            cut_short = reader.start not in (None, place)
            reader = None
            if cut_short and REQUEST_START.match(piece):  # the error was the last request's
                reader = _Reader()
                if again := reader.feed(place, piece):
                    yield again
                    reader = None
    if reader is not None:
        yield from reader.finished
        # An editor drops the empty line that ends a file's last request.
        if reader.start is not None and not reader.in_body:
            reader.finished.clear()
            reader.feed(reader.start, b"\r\n\r\n")
            yield from reader.finished
        if reader.start is not None:
            yield Unreadable(reader.start, "the request is cut short")


class _Reader:
    """Collects llhttp's callbacks into requests."""

    def __init__(self) -> None:
        self.finished: list[Request] = []
        self.start: int | None = None
        """The place of the request that is being read."""
        self.in_body = False
        self._place = 0
        self._parser = httptools.HttpRequestParser(self)
        # A server must refuse these forms. A record of what was sent to it has to keep them.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_keep_alive=True,
            lenient_transfer_encoding=True,
            lenient_version=True,
            lenient_optional_cr_before_lf=True,
            lenient_optional_crlf_after_chunk=True,
            lenient_spaces_after_chunk_size=True,
        )

    def feed(self, place: int, piece: bytes) -> Unreadable | None:
        self._place = place
        while True:
            try:
                self._parser.feed_data(piece)
            except httptools.HttpParserUpgrade as upgrade:
                piece = piece[upgrade.args[0] :]
            except httptools.HttpParserError as error:
                return Unreadable(place, f"this is not a valid HTTP request ({error})")
            else:
                return None

    def on_message_begin(self) -> None:
        self.start = self._place
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        self.in_body = True

    def on_body(self, part: bytes) -> None:
        self._body.append(part)

    def on_message_complete(self) -> None:
        version = self._parser.get_http_version().encode()
        line = b"%s %s HTTP/%s" % (self._parser.get_method(), self._url, version)
        request = Request(self.start or 0, line, tuple(self._headers), b"".join(self._body))
        self.finished.append(request)
        self.start, self.in_body = None, False
