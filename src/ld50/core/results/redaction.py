"""Keeping the data's values off pages, which are shared more widely than the data.

Two kinds of text come from the user's own code, and may quote records or categories: a detector's
description and its errors. The JSON report holds both whole.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import TypeVar

from ld50.core.results.findings import Bracket
from ld50.core.results.report import DetectorInfo, Report
from ld50.core.results.studies import ComparedDetector
from ld50.core.schema import Schema

AnyBracket = TypeVar("AnyBracket", bound=Bracket)
Described = TypeVar("Described", DetectorInfo, ComparedDetector)

WITHHELD = "…"
_CUT_LENGTH = 200
"""An error's first line is cut at this length, perhaps within a value."""
_LETTERS = re.compile(r"[^\W\d_]+")
_PLAIN_WORD = re.compile(r"[A-Za-z_-]+(?:n't)?[.,:;]?")

# Parts of an estimator's repr: a scalar parameter, a call with only such parameters, and the
# longest start and end that hold nothing else.
_SCALAR = r"(?:[\w.+-]+|np\.\w+\([\w.+-]+\)|'[\w.-]*'|<[\w ,.]+>|<function \S+>|\{\.{3}\})(?=[,)])"
_CALL = rf"\b[A-Z]\w*\((?:\w+={_SCALAR}(?:, )?)*\)"
_PLAIN_START = re.compile(
    rf"[\w ,|+.<>]*(?:[()]|, (?=\w+[=(])| [|+] |\w+={_SCALAR}|\w+=|\w+(?=\()|[A-Z]\w+(?=[ )]))*"
)
_PLAIN_END = re.compile(rf"(?:\)|, \w+={_SCALAR})*$")


def without_values(report: Report) -> Report:
    """Copy a report for rendering, so that its free text quotes no value of the data."""
    schema, transfer = report.data.features, report.transfer
    detector = _plainly_described(report.detector, schema)
    rivals = [_plainly_described(each, schema) for each in transfer.detectors] if transfer else []
    findings = tuple(
        _with_plain_crashes(f, schema).model_copy(
            update={"brackets": tuple(_with_plain_crashes(b, schema) for b in f.brackets)}
        )
        for f in report.findings
    )
    transfer = transfer and transfer.model_copy(update={"detectors": tuple(rivals)})
    return report.model_copy(
        update={"detector": detector, "findings": findings, "transfer": transfer}
    )


def plain_description(text: str, schema: Schema) -> str:
    """Cut a detector's description down to its estimators and their scalar parameters.

    >>> no_columns = Schema(container="array", columns=())
    >>> plain_description("Vote(steps=[Encode(known=['ann']), DBSCAN(eps=2)], n=3)", no_columns)
    'Vote(steps=…, DBSCAN(eps=2), n=3)'
    """
    start = _PLAIN_START.match(text)
    assert start is not None
    head, rest = start[0], text[start.end() :]
    categories = set(_categories(schema))
    if rest:
        end = _PLAIN_END.search(rest)
        assert end is not None
        calls = [c for c in re.findall(_CALL, rest) if not any(c in each for each in categories)]
        surplus = (head + end[0]).count(")") - head.count("(")
        head += ", ".join([WITHHELD, *calls]) + end[0].replace(")", "", max(surplus, 0))
    return re.sub("'([^']*)'", lambda m: WITHHELD if m[1] in categories else m[0], head)


def plain_error(text: str, schema: Schema) -> str:
    """Cut an error down to its type and the words that cannot be values of the data.

    >>> no_columns = Schema(container="array", columns=())
    >>> plain_error("ValueError: Found ['ann', 4.25] in the input", no_columns)
    'ValueError: Found … in the input'
    """
    kind, colon, message = text.partition(": ")
    known = {word for each in _categories(schema) for word in _LETTERS.findall(each.lower())}
    words = message.split()
    if len(text) >= _CUT_LENGTH and words:
        words[-1] = WITHHELD

    def is_plain(word: str) -> bool:
        return bool(_PLAIN_WORD.fullmatch(word)) and known.isdisjoint(
            _LETTERS.findall(word.lower())
        )

    parts = (" ".join(run) if plain else WITHHELD for plain, run in groupby(words, is_plain))
    return kind + colon + " ".join(parts)


def _plainly_described(detector: Described, schema: Schema) -> Described:
    description = plain_description(detector.description, schema)
    return detector.model_copy(update={"description": description})


def _with_plain_crashes(bracket: AnyBracket, schema: Schema) -> AnyBracket:
    routes = tuple(
        route.model_copy(update={"crash": plain_error(route.crash, schema)})
        if route.crash
        else route
        for route in bracket.routes
    )
    return bracket.model_copy(update={"routes": routes})


def _categories(schema: Schema) -> Iterator[str]:
    return (str(category) for column in schema.columns for category in column.categories)
