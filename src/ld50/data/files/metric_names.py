"""The name of a Prometheus series, such as latency{job="api"}, as text and as labels."""

import re
import unicodedata
from collections.abc import Mapping

import promql_parser

NAME = "__name__"
"""The label that holds the metric's name."""
Labels = Mapping[str, str]


def labels_in(name: str) -> dict[str, str] | None:
    """Give the labels of a series' name, or None if the text is no such name.

    >>> labels_in('latency{job="api"}'), labels_in("p99 of the API")
    ({'__name__': 'latency', 'job': 'api'}, None)
    """
    try:
        selector = promql_parser.parse(name)
    except ValueError:
        return None
    if not isinstance(selector, promql_parser.VectorSelector):
        return None
    matchers = selector.matchers.matchers
    is_query = selector.offset is not None or selector.at or selector.matchers.or_matchers
    if is_query or any(matcher.op != promql_parser.MatchOp.Equal for matcher in matchers):
        return None
    labels = {NAME: selector.name} | {matcher.name: matcher.value for matcher in matchers}
    return {label: value for label, value in labels.items() if value}


def series_name(labels: Labels) -> str:
    """Write a series' name from its labels.

    >>> print(series_name({"job": "api", "__name__": "latency"}))
    latency{job="api"}
    """
    name = labels.get(NAME, "")
    name = name if re.fullmatch(r"[a-zA-Z_:][\w:]*", name, re.ASCII) else ""
    pairs = [
        f"{label if re.fullmatch(r'[a-zA-Z_][a-zA-Z0-9_]*', label) else as_string(label)}="
        + as_string(value)
        for label, value in sorted(labels.items())
        if label != NAME or not name
    ]
    return name + ("{" + ",".join(pairs) + "}" if pairs or not name else "")


def as_string(text: str) -> str:
    r"""Write text as a PromQL string on one line. Tidying a column's name cannot change it.

    >>> print(as_string('a"}\n  b'))
    "a\"}\U0000000a \U00000020b"
    """
    is_normal = unicodedata.is_normalized("NFC", text)

    def escaped(found: re.Match[str]) -> str:
        mark = found[0]
        if mark in '"\\':
            return "\\" + mark
        return mark if is_normal and mark.isprintable() and mark != " " else f"\\U{ord(mark):08x}"

    return '"' + re.sub(r'["\\]|[^ -~]|(?<= ) ', escaped, text) + '"'
