"""Read requests from an Apache or nginx access log."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import apachelogs

from ld50.core.errors import InputError
from ld50.data.http.messages import Request, Unreadable
from ld50.data.http.nginx import VARIABLE, NginxFormat

LONGEST_LINE = 2**20
UNKNOWN_FORMAT = "this is neither an HTTP request nor a line of a usual access log"
_LONGEST_UNQUOTED_START = 1024
_ANY_FIELDS = " %{rest}x"
# nginx's default is COMBINED, and its packaged "main" format adds one header. A virtual host at the
# start of a line is taken as part of the client's name. The first format that fits is used.
_USUAL_FORMATS = (
    apachelogs.COMBINED,
    apachelogs.COMMON,
    apachelogs.COMBINED + ' "%{X-Forwarded-For}i"',
    apachelogs.COMBINED + _ANY_FIELDS,
    apachelogs.COMMON + _ANY_FIELDS,
)


class _ApacheFormat:
    """Apache `LogFormat` strings to try, and how to get a request from a parsed line."""

    def __init__(self, formats: Sequence[str]) -> None:
        self.formats = formats

    def escaped(self, line: bytes) -> bytes:
        """Return the line, which has Apache's escapes already."""
        return line

    def may_fit(self, line: str) -> bool:
        """Rule out, quickly, a line that lacks the usual formats' quoted request."""
        return self.formats is not _USUAL_FORMATS or '"' in line[:_LONGEST_UNQUOTED_START]

    def request(self, place: int, entry: Any) -> tuple[float, Request]:
        """Return a parsed line's time, or 0 if it has none, and its request."""
        fields = vars(entry)
        line = fields.get("request_line") or b""
        if fields.get("request_uri"):
            url = fields["request_uri"] + (fields.get("request_query") or b"")
            parts = fields.get("request_method"), url, fields.get("request_protocol")
            line = line or b" ".join(part for part in parts if part)
        headers = fields.get("headers_in", {}).items()
        sent = tuple((name.encode(), value) for name, value in headers if value)
        time = fields.get("request_time")
        return time.timestamp() if time else 0, Request(place, line, sent)


def parse_log(
    lines: Iterable[tuple[int, bytes]], log_format: str | None
) -> list[Request | Unreadable]:
    """Parse numbered lines. Return the unreadable ones, then the requests, oldest first."""
    form = _format_of(log_format)
    try:
        parsers = [apachelogs.LogParser(each, encoding="bytes") for each in form.formats]
    except apachelogs.Error as error:
        raise InputError(f"{error}.", mend="Check {log_format}.") from None
    mismatch = "this line does not fit the log format" if log_format else UNKNOWN_FORMAT
    problems: list[Request | Unreadable] = []
    timed: list[tuple[float, Request]] = []
    for place, line in lines:
        if len(line) > LONGEST_LINE:
            problems.append(Unreadable(place, f"this line is over {LONGEST_LINE:,} bytes long"))
        elif line.strip():
            try:
                timed.append(form.request(place, _entry(form, parsers, line)))
            except ValueError:
                problems.append(Unreadable(place, mismatch))
    # A connection that sent nothing is logged with no request line.
    return problems + [request for _, request in sorted(timed) if request.line]


def _format_of(text: str | None) -> _ApacheFormat | NginxFormat:
    if text is None:
        return _ApacheFormat(_USUAL_FORMATS)
    if "%r" in text or "%U" in text:
        return _ApacheFormat([text.replace('\\"', '"')])
    if VARIABLE.search(text):
        return NginxFormat(text)
    mend = "Give {log_format} %r, the request line, or %U, its path; or nginx's $request."
    raise InputError("The log format has no request.", mend=mend)


def _entry(form: _ApacheFormat | NginxFormat, parsers: list[Any], line: bytes) -> Any:
    """Parse a line by the first format that fits it. Raise ValueError if none does."""
    # The parser takes ASCII, with other bytes escaped as servers write them.
    text = form.escaped(line.rstrip(b"\r\n")).decode("ascii", "backslashreplace")
    readings = [text.strip(), text]
    # Syslog and log shippers cut long lines short, and the closing quote goes with them.
    if re.sub(r"\\.", "", text).count('"') % 2:
        readings.append(text.strip() + '"')
    # To fail on many unquoted words, the parser would try every way to split them.
    readings = [reading for reading in dict.fromkeys(readings) if form.may_fit(reading)]
    for parser in parsers:
        for reading in readings:
            with suppress(ValueError):
                return parser.parse(reading)
    raise ValueError(text)
