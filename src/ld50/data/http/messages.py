"""HTTP requests, and finding them in a stream of bytes.

llhttp reads the headers and the body. The request line is kept as it was written, because a
server's parser refuses the odd ones, and those are often the attacks.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import httptools

from ld50.core.errors import InputError

REQUEST_LINE = re.compile(rb"([A-Za-z][\w-]{0,30} [^\r\n]* HTTP/\d(?:\.\d)?)[ \t]*(?:\r?\n|\Z)")
REQUEST_LINE_END = re.compile(rb" HTTP/1\.[01]\r?\n")
NO_REQUEST = "a request should start here, or the last one's length is wrong"
MOST_PIECES = 20_000_000
"""The most lines or packets in a file."""
_HEADERS_END = re.compile(rb"\n(?:[ \t]*\r?\n|" + REQUEST_LINE.pattern + b")")
_FRAMING = (b"content-length", b"transfer-encoding")
_NOT_BLANK = re.compile(rb"\S")


class Request(NamedTuple):
    """One HTTP request, as it was recorded."""

    place: int
    """The line of the file, or the packet of the capture, at which it starts, counted from 1."""
    line: bytes
    headers: tuple[tuple[bytes, bytes], ...] = ()
    body: bytes = b""

    def payload(self, headers: bool = False) -> bytes:
        """Join the request line, the headers if asked, and the body, with CRLF line ends.

        >>> Request(1, b"GET / HTTP/1.1", ((b"Host", b"a"),)).payload(headers=True)
        b'GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n'
        """
        fields = [name + b": " + value for name, value in self.headers] if headers else []
        return b"\r\n".join([self.line, *fields, b"", self.body])

    def __bytes__(self) -> bytes:
        return self.payload()


class Unreadable(NamedTuple):
    """A line or packet that cannot be read, and why."""

    place: int
    cause: str


def check_pieces(name: str, count: int, unit: str) -> None:
    """Refuse a file of more lines or packets than fit in memory."""
    if count > MOST_PIECES:
        raise InputError(f"{name} has more than the limit of {MOST_PIECES:,} {unit}. Use a part.")


@dataclass(frozen=True, eq=False)
class ByteStream:
    """Bytes that came in pieces: the lines of a file, or the packets of a connection."""

    data: bytes
    starts: Sequence[int]
    places: Sequence[int]
    """The number of each piece's line or packet."""
    whole: bool
    """Whether nothing is missing at the end, so that the last headers need no empty line."""

    def place(self, offset: int) -> int:
        """Find the line or packet in which an offset lies."""
        return self.places[bisect_right(self.starts, offset) - 1]

    def request_after(self, offset: int) -> int:
        """Find where the next piece that opens with a request line starts, or else the end."""
        later = (self.starts[n] for n in range(bisect_right(self.starts, offset), len(self.starts)))
        return next((at for at in later if REQUEST_LINE.match(self.data, at)), len(self.data))


def parse_stream(stream: ByteStream, offset: int = 0) -> Iterator[Request | Unreadable]:
    """Yield the requests from `offset` on. After an error, go on at the next request line."""
    while start := _NOT_BLANK.search(stream.data, offset):
        offset = start.start()
        try:
            request, offset = _Reader(stream).request_at(offset)
        except UnreadableError as error:
            yield Unreadable(stream.place(offset), str(error))
            offset = stream.request_after(offset)
        else:
            yield request


class UnreadableError(Exception):
    """Says why one request or packet cannot be read."""


class _Reader:
    """Reads one request. llhttp calls the methods that start with "on"."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        self._complete = False

    def request_at(self, start: int) -> tuple[Request, int]:
        """Parse the request at an offset. Return it, and the offset of its end."""
        line = REQUEST_LINE.match(self._stream.data, start)
        if line is None:
            raise UnreadableError(NO_REQUEST)
        fields, end = self._header_lines(line.end())
        try:
            end = self._parse(fields, end)
        except httptools.HttpParserUpgrade:  # llhttp skips the body after an Upgrade header
            headers, self._headers, self._complete = self._headers, [], False
            end = self._parse([b"%s: %s" % h for h in headers if h[0].lower() in _FRAMING], end)
            self._headers = headers
        place = self._stream.place(start)
        return Request(place, line[1], tuple(self._headers), b"".join(self._body)), end

    def _parse(self, fields: list[bytes], end: int) -> int:
        """Parse the headers, and the body that starts at `end`. Return where that ends."""
        parser = httptools.HttpRequestParser(self)
        # A server must refuse these forms. A record of what was sent to it has to keep them.
        parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_transfer_encoding=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        try:
            parser.feed_data(b"\r\n".join([b"POST / HTTP/1.1", *fields, b"", b""]))
            while not self._complete:
                piece = self._body_piece(end)
                parser.feed_data(piece)
                end += len(piece)
        except httptools.HttpParserError as error:
            raise UnreadableError(f"this request cannot be read ({error})") from None
        return end

    def _header_lines(self, start: int) -> tuple[list[bytes], int]:
        data = self._stream.data
        if end := _HEADERS_END.search(data, start - 1):
            if end[1]:
                raise UnreadableError("the next request starts with no empty line before it")
            return data[start : end.start()].splitlines(), end.end()
        if not self._stream.whole:
            raise UnreadableError("the request is cut short")
        return data[start:].splitlines(), len(data)

    def _body_piece(self, start: int) -> bytes:
        """Take the body's next bytes and no more, as llhttp does not say where a request ends."""
        data = self._stream.data
        headers = {name.lower(): value for name, value in self._headers}
        if b"transfer-encoding" in headers:  # chunks end with a line
            end = data.find(b"\n", start) + 1 or len(data)
        else:
            end = start + int(headers[b"content-length"])
        if not start < end <= len(data):
            raise UnreadableError("the request is cut short")
        return data[start:end]

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_body(self, part: bytes) -> None:
        self._body.append(part)

    def on_message_complete(self) -> None:
        self._complete = True
