"""Questions about the syntax of a PromQL expression. Nothing here evaluates one."""

import re
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from typing import Any

import promql_parser as ql
import pyarrow as pa
import pyarrow.compute as pc

from ld50.data.files.metric_names import NAME

Node = Any
"""A node of the parser's tree."""

COMPARISONS = {">", ">=", "<", "<=", "==", "!="}
_NO_OFFSET = re.compile(r"(?i)\soffset\s+0[smhdw]?\b")

with suppress(ValueError):  # the parser knows only the name that Prometheus 3 gave it
    _TAKES = [ql.ValueType.Matrix, ql.ValueType.Scalar, ql.ValueType.Scalar]
    ql.register_extra_functions([ql.Function("holt_winters", _TAKES, ql.ValueType.Vector)])


@lru_cache(4096)
def parsed(text: str) -> Node:
    """Parse an expression, or raise ValueError. The parser would refuse an offset of 0."""
    return ql.parse(_NO_OFFSET.sub("", text))


def milliseconds(duration: Any) -> int:
    """Measure a duration of the tree, or one written like "1h30m". None is 0.

    >>> milliseconds("1m30s"), milliseconds("0m"), milliseconds(None)
    (90000, 0, 0)
    """
    if isinstance(duration, str):
        duration = ql.parse_duration(duration) if re.search("[1-9]", duration) else None
    return round(1000 * duration.total_seconds()) if duration else 0


def written_duration(span_ms: int) -> str:
    """Write a span as PromQL does.

    >>> written_duration(5_400_000)
    '1h30m'
    """
    return ql.display_duration(timedelta(milliseconds=span_ms))


def bare(node: Node) -> Node:
    """Take a node out of its parentheses."""
    return bare(node.expr) if isinstance(node, ql.ParenExpr) else node


def children(node: Node) -> list[Node]:
    """List the operands of a node."""
    if isinstance(node, ql.Call):
        return node.args
    parts = (getattr(node, name, None) for name in ("lhs", "rhs", "expr", "param"))
    return [part for part in (*parts, getattr(node, "vector_selector", None)) if part is not None]


def within(node: Node, kind: type) -> list[Node]:
    """List the nodes of one kind in a tree."""
    found = [node] if isinstance(node, kind) else []
    return found + [inner for child in children(node) for inner in within(child, kind)]


def selectors(node: Node) -> list[Node]:
    """List the selectors of series in a tree."""
    return within(node, ql.VectorSelector)


def operator(node: Node) -> str:
    """Name the operator or the function of a node. Other nodes give nothing."""
    if isinstance(node, ql.Call):
        return node.func.name
    return str(node.op) if isinstance(node, ql.BinaryExpr | ql.AggregateExpr) else ""


def is_scalar(node: Node) -> bool:
    """Tell a plain number from a set of series."""
    if isinstance(node, ql.Call):
        return bool(node.func.return_type == ql.ValueType.Scalar)
    if isinstance(node, ql.BinaryExpr | ql.ParenExpr | ql.UnaryExpr):
        return all(map(is_scalar, children(node)))
    return isinstance(node, ql.NumberLiteral)


def matchers(selector: Node) -> list[Any]:
    """List a selector's conditions on labels, its metric's name among them."""
    named = [ql.Matcher(ql.MatchOp.Equal, NAME, selector.name)] if selector.name else []
    return [*named, *selector.matchers.matchers]


def required(selector: Node) -> dict[str, str]:
    """Give the labels that a selector fixes."""
    return {m.name: m.value for m in matchers(selector) if m.op == ql.MatchOp.Equal and m.value}


def accepts(matcher: Any, value: str) -> bool:
    """Tell whether a label's value meets a condition. A missing label is ""."""
    if matcher.op in (ql.MatchOp.Equal, ql.MatchOp.NotEqual):
        return bool((value == matcher.value) == (matcher.op == ql.MatchOp.Equal))
    return bool(_matches(matcher.value, value) == (matcher.op == ql.MatchOp.Re))


@lru_cache(4096)
def _matches(pattern: str, value: str) -> bool:
    # Arrow has RE2, whose syntax is that of Prometheus.
    return bool(pc.match_substring_regex(pa.scalar(value), f"^(?s:{pattern})$").as_py())
