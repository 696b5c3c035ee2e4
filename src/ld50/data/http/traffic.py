"""Read the requests in a file: a dump of raw requests, an access log or a packet capture."""

import codecs
import warnings
from itertools import accumulate
from typing import NamedTuple

from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.core.source import OTHER_TRAFFIC, HttpOptions, ReadOptions, Source
from ld50.data.files.formats import load
from ld50.data.files.raw_table import InputFile, count_lines
from ld50.data.http.captures import is_capture, parse_capture
from ld50.data.http.logs import UNKNOWN_FORMAT, parse_log
from ld50.data.http.messages import (
    REQUEST_LINE,
    ByteStream,
    Request,
    Unreadable,
    check_pieces,
    parse_stream,
)


class RequestFile(NamedTuple):
    """The requests of one file, and what a report stores about it."""

    requests: list[Request]
    source: Source
    skipped: tuple[int, ...]
    """The lines or packets that `skip_invalid` left out."""


def read_requests(
    path: FilePath, *, log_format: str | None = None, skip_invalid: bool = False
) -> list[Request]:
    """Read the requests of a dump, an access log or a capture, compressed or not, oldest first.

    Args:
        path: A local file. Its content tells which kind it is.
        log_format: nginx's `log_format` or Apache's `LogFormat`, for a log in no usual format.
        skip_invalid: Leave out what cannot be read, with a warning, and do not stop at it.
    """
    options = ReadOptions(skip_invalid=skip_invalid, http=HttpOptions(log_format=log_format))
    requests, source, skipped = read_traffic(path, options)
    if source.passed_over:
        warnings.warn(f"{path}: {source.passed_over}.", stacklevel=2)
    if skipped:
        warnings.warn(f"{path}: unreadable requests left out: {len(skipped):,}.", stacklevel=2)
    return requests


def read_traffic(path: FilePath, options: ReadOptions) -> RequestFile:
    """Read a file's requests. Stop at what cannot be read, unless `skip_invalid` is set."""
    file = load(path, options)
    if is_capture(file.data):
        unit, found = "packet", parse_capture(file.data, file.path)
    else:
        unit, found = "line", _parse_text(file)
    requests = [item for item in found if isinstance(item, Request)]
    unread = [item for item in found if isinstance(item, Unreadable)]
    problems = [item for item in unread if item.cause != OTHER_TRAFFIC]
    if problems and not (options.skip_invalid and requests):
        place, cause = problems[0]
        others = f" {len(problems) - 1:,} more cannot be read." if problems[1:] else ""
        mend = "Mend it, or leave it out with {skip_invalid:True}." if requests else ""
        if cause == UNKNOWN_FORMAT:
            mend = f"Describe other logs with {{log_format}}. {mend}"
        raise InputError(f"{cause}.{others}", place=f"{file.path}, {unit} {place}", mend=mend)
    if not requests:
        hint = " Encrypted traffic and HTTP/2 cannot be read." if unit == "packet" else ""
        raise InputError(f"{file.path} holds no HTTP requests.{hint}")
    counts = {"skipped": len(problems), "other_packets": len(unread) - len(problems)}
    source = file.source.model_copy(update=counts)
    return RequestFile(requests, source, tuple(problem.place for problem in problems))


def _parse_text(file: InputFile) -> list[Request | Unreadable]:
    """Parse a dump of raw requests or, if it starts with none, an access log."""
    data, name, options = file.data, file.path, file.options
    # Requests are bytes, in no one encoding. Only a file saved in a wide encoding is decoded.
    if len("a".encode(options.encoding)) > 1:
        try:
            data = data.decode(options.encoding).encode()
        except UnicodeError:
            cause = f"{name} is not {options.encoding} text."
            raise InputError(cause, mend="Check {encoding}.") from None
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        mend = "Give {encoding:utf-16}, or save it as UTF-8."
        raise InputError(f"{name} is UTF-16 text.", mend=mend)
    data = data.removeprefix(codecs.BOM_UTF8)
    check_pieces(name, count_lines(data), "lines")
    lines = data.splitlines(keepends=True)
    log_format = options.http.log_format if options.http else None
    if log_format is None and any(REQUEST_LINE.match(line.lstrip()) for line in lines[:100]):
        starts = list(accumulate(map(len, lines[:-1]), initial=0))
        return list(parse_stream(ByteStream(data, starts, range(1, len(lines) + 1), whole=True)))
    return parse_log(enumerate(lines, 1), log_format)
