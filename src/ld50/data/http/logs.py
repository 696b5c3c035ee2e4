"""Requests from an Apache or nginx access log."""

from collections.abc import Iterable
from typing import Any

import apachelogs

from ld50.core.errors import InputError
from ld50.data.http.messages import Request, Unreadable

# nginx's default is COMBINED, and its packaged "main" format adds one header.
_USUAL_FORMATS = (
    apachelogs.COMBINED,
    apachelogs.COMMON,
    apachelogs.VHOST_COMBINED,
    apachelogs.VHOST_COMMON,
    apachelogs.COMBINED + ' "%{X-Forwarded-For}i"',
)


def parse_log(
    lines: Iterable[tuple[int, bytes]], log_format: str | None
) -> list[Request | Unreadable]:
    """The unreadable lines, then the requests, oldest first. A log holds no bodies."""
    parsers = _parsers(log_format)
    mismatch = (
        "this line does not fit the log format"
        if log_format
        else "this is neither an HTTP request nor a line of a usual access log (see --log-format)"
    )
    problems: list[Request | Unreadable] = []
    timed: list[tuple[float, Request]] = []
    for place, line in lines:
        # The parser takes ASCII, with other bytes escaped as servers write them.
        text = line.strip().decode("ascii", "backslashreplace")
        if not text:
            continue
        # Syslog and log shippers cut long lines short, and the closing quote goes with them.
        entry = _entry(parsers, text) or _entry(parsers, text + '"')
        if entry is None:
            problems.append(Unreadable(place, mismatch))
        elif request := _request(place, entry):
            time = getattr(entry, "request_time", None)
            timed.append((time.timestamp() if time else 0, request))
    return problems + [request for _, request in sorted(timed)]


def _parsers(log_format: str | None) -> list[Any]:
    formats = _USUAL_FORMATS if log_format is None else [log_format.replace('\\"', '"')]
    try:
        parsers = [apachelogs.LogParser(form, encoding="bytes") for form in formats]
    except apachelogs.Error as error:
        raise InputError(f"--log-format: {error}.") from None
    if log_format is not None and "%r" not in log_format and "%U" not in log_format:
        raise InputError("--log-format needs %r, the request line, or %U, its path.")
    return parsers


def _entry(parsers: list[Any], text: str) -> Any:
    for place, parser in enumerate(parsers):
        try:
            entry = parser.parse(text)
        except ValueError:
            continue
        parsers.insert(0, parsers.pop(place))  # the next line will most likely fit it too
        return entry
    return None


def _request(place: int, entry: Any) -> Request | None:
    """None for a connection that sent nothing, which a log marks with a dash."""
    fields = vars(entry)
    line = fields.get("request_line")
    if fields.get("request_uri"):
        url = fields["request_uri"] + (fields.get("request_query") or b"")
        parts = fields.get("request_method"), url, fields.get("request_protocol")
        line = line or b" ".join(part for part in parts if part)
    headers = fields.get("headers_in", {}).items()
    sent = tuple((name.encode(), value) for name, value in headers if value)
    return Request(place, line, sent) if line else None
