"""nginx's `log_format`, translated into the notation that apachelogs parses.

Each variable becomes the Apache note of its name, which may hold any escaped text.
"""

import re
import shlex
from collections.abc import Callable
from datetime import datetime
from typing import Any

from ld50.core.errors import InputError
from ld50.data.http.messages import Request

VARIABLE = re.compile(r"\$(\w+|\{\w+\})")
_AS_IN_CONFIGURATION = re.compile(r"log_format\s|(\w+\s+)?(escape=|')|.*['\"]\s*;$", re.DOTALL)
_PATHS = ("request_uri", "uri", "document_uri")
_PATH_AND_QUERY = re.compile(r"\$\{?uri\}?\$\{?is_args\}?\$\{?(args|query_string)\b\}?")
_DIRECTIVES = {"remote_addr": "%l", "status": "%s", "time_local": "%{%d/%b/%Y:%T %z}t"}
# Where no quotes mark them off, "HTTP/" ends a request line and a slash starts a path. A malformed
# request has neither, so its line is then tried without these.
_ANCHORED = {"request": "%{request}n HTTP/%{/version}n"} | {p: f"/%{{/{p}}}n" for p in _PATHS}
_ESCAPES: dict[str, Callable[[bytes], bytes]] = {
    "default": lambda text: text,
    "json": lambda text: re.sub(
        rb"(\\\\)|\\u00(?=[0-9a-fA-F]{2})", lambda match: match[1] or rb"\x", text
    ).replace(b"\x7f", rb"\x7f"),
    "none": lambda text: re.sub(rb'[\\"\0-\x1f\x7f]', lambda m: rb"\x%02x" % ord(m[0]), text),
}


class NginxFormat:
    """One `log_format`: its Apache equivalents, and how to get a request from a parsed line.

    Args:
        text: The format alone, or the directive as it stands in nginx.conf.

    >>> NginxFormat("log_format short '$status ' '[$request]';").formats[-1]
    '%s [%{request}n]'
    """

    def __init__(self, text: str) -> None:
        escape, form = _escape_and_format(text.strip())
        self.escaped = _ESCAPES[escape]
        """Rewrites a line with Apache's escapes, which are also nginx's default ones."""
        parts = VARIABLE.split(_PATH_AND_QUERY.sub("${request_uri}", form))
        names = [name.strip("{}").lower() for name in parts[1::2]]
        if not {"request", *_PATHS} & set(names):
            mend = "Give {log_format} $request, the request line, or $request_uri."
            raise InputError("The log format has no request.", mend=mend)
        self._literals = [
            self.escaped(part.encode()).decode("ascii", "backslashreplace") for part in parts[::2]
        ]
        parts[::2] = [literal.replace("%", "%%") for literal in self._literals]
        self.formats = []
        for directives in _DIRECTIVES | _ANCHORED, _DIRECTIVES:
            parts[1::2] = [directives.get(name, f"%{{{name}}}n") for name in names]
            self.formats.append("".join(parts))

    def may_fit(self, line: str) -> bool:
        """Rule out, quickly, a line that lacks the text between the format's variables."""
        end = 0
        for literal in self._literals:
            if (start := line.find(literal, end)) < 0:
                return False
            end = start + len(literal)
        return line.startswith(self._literals[0]) and line.endswith(self._literals[-1])

    def request(self, place: int, entry: Any) -> tuple[float, Request]:
        """Return a parsed line's time, or 0 if it has none, and its request."""
        values = {name: value for name, value in entry.notes.items() if value}
        for name, value in entry.notes.items():
            if name.startswith("/"):  # the parser takes a lone dash for no value
                values[name[1:]] = b"/" + (b"-" if value is None else value)
        headers = tuple(
            (name.removeprefix("http_").replace("_", "-").title().encode(), value)
            for name, value in values.items()
            if name.startswith("http_")
        )
        request = Request(place, _request_line(values), headers, values.get("request_body", b""))
        return _time(entry, values), request


def _escape_and_format(text: str) -> tuple[str, str]:
    """Split a directive into its kind of escaping and its format, with the quoted pieces joined."""
    if not _AS_IN_CONFIGURATION.match(text):
        return "default", _unescaped(text)
    lexer = shlex.shlex(text, posix=True, punctuation_chars=";")
    lexer.whitespace_split, lexer.escapedquotes = True, "'\""
    try:
        words = list(lexer)
    except ValueError as error:
        raise InputError(f"{error}.", mend="Check {log_format}.") from None
    words = words[: -1 if words[-1] == ";" else None]
    if text.startswith("log_format"):
        words = words[2:]
    elif not text.startswith(("escape=", "'", '"')):
        words = words[1:]  # the format's name
    escape = words.pop(0)[7:] if words and words[0].startswith("escape=") else "default"
    if escape not in _ESCAPES:
        cause = f"escape must be default, json or none, not {escape!r}."
        raise InputError(cause, mend="Check {log_format}.")
    return escape, _unescaped("".join(words))


def _unescaped(form: str) -> str:
    return form.replace('\\"', '"').replace("\\t", "\t")


def _request_line(values: dict[str, bytes]) -> bytes:
    if "request" in values:
        return values["request"] + (b" HTTP" + values["version"] if "version" in values else b"")
    target = next((values[name] for name in _PATHS if name in values), b"")
    if "request_uri" not in values and (query := values.get("args") or values.get("query_string")):
        target += b"?" + query
    parts = values.get("request_method"), target, values.get("server_protocol")
    return b" ".join(part for part in parts if part)


def _time(entry: Any, values: dict[str, bytes]) -> float:
    if "msec" in values:
        return float(values["msec"])
    if "time_iso8601" in values:
        return datetime.fromisoformat(values["time_iso8601"].decode()).timestamp()
    return float(entry.request_time.timestamp()) if hasattr(entry, "request_time") else 0
