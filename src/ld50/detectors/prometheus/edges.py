"""Solve an alert's comparison for the series, to find the band that the alert draws around it.

promtool evaluates each operand. The band only guides a search and draws the picture: whether an
alert fires is always promtool's own answer.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import promql_parser as ql

from ld50.core.arrays import Floats
from ld50.data.files.metric_names import NAME
from ld50.detectors.prometheus import promql
from ld50.detectors.prometheus.promql import Node, bare, operator
from ld50.detectors.prometheus.selection import Origin, Selection
from ld50.detectors.prometheus.spans import Spans

Edges = tuple[Floats, Floats]
"""The lowest and the highest value that do not meet a condition. NaN is an edge that is unknown."""

_UNDO = {"+": np.subtract, "-": np.add, "*": np.divide, "/": np.multiply}
_UNKNOWN: Edges = np.array(np.nan), np.array(np.nan)


@dataclass(frozen=True)
class EdgeFinder:
    """Finds the band of the judged alerts."""

    selection: Selection
    value: Callable[[Node], Floats]
    """Gives what promtool made of an operand."""
    as_series: Callable[[Node, Floats], Floats]
    """Converts values of an operand that follows the series, such as its rate, to the series'."""

    def edges(self) -> Edges:
        """Give the band within which no alert's condition is met."""
        with np.errstate(all="ignore"):
            return _narrowest([self._of_condition(rule.tree) for rule in self.selection.alerts])

    def _of_condition(self, node: Node) -> Edges:
        node, name = (node := self._expanded(node)), operator(node)
        if not isinstance(node, ql.BinaryExpr) or self.selection.origin(node) < Origin.AUDITED:
            return _UNKNOWN
        if name == "unless":
            return self._of_condition(node.lhs)
        if name in ("and", "or"):
            (low, high), (other_low, other_high) = both = [
                *map(self._of_condition, (node.lhs, node.rhs))
            ]
            return (
                _narrowest(both)
                if name == "or"
                else (np.fmin(low, other_low), np.fmax(high, other_high))
            )
        if name not in (">", ">=", "<", "<="):
            return self._of_condition(node.lhs) if name in promql.COMPARISONS else _UNKNOWN
        judged, limit, is_left = self._judged_first(node)
        edge = self._operand(limit)
        is_upper = name.startswith(">") == is_left
        return self._solved(judged, (edge - np.inf, edge) if is_upper else (edge, edge + np.inf))

    def _solved(self, node: Node, edges: Edges) -> Edges:
        """Undo the arithmetic around the series, from the outside in."""
        node, name = (node := self._expanded(node)), operator(node)
        low, high = edges
        if name == "abs":
            return self._solved(node.args[0], (-high, high))
        if isinstance(node, ql.UnaryExpr):
            return self._solved(node.expr, (-high, -low))
        if name in _UNDO:
            inner, other, is_left = self._judged_first(node)
            if is_left or name != "/":
                by, turned = self._operand(other), name == "-" and not is_left
                low, high = (by - edge if turned else _UNDO[name](edge, by) for edge in edges)
                return self._solved(inner, (np.minimum(low, high), np.maximum(low, high)))
        low, high = (self.as_series(node, edge) for edge in edges)
        return np.minimum(low, high), np.maximum(low, high)

    def _judged_first(self, node: Node) -> tuple[Node, Node, bool]:
        """Give the operand that is closest to the series, the other, and if it is the left."""

        def lag(side: Node) -> tuple[bool, float]:
            return self.selection.origin(side) < Origin.AUDITED, Spans(self.selection).of(side)

        is_left = lag(node.lhs) <= lag(node.rhs)
        return (node.lhs, node.rhs, True) if is_left else (node.rhs, node.lhs, False)

    def _operand(self, node: Node) -> Floats:
        return (
            np.array(node.val)
            if isinstance(node := bare(node), ql.NumberLiteral)
            else self.value(node)
        )

    def _expanded(self, node: Node) -> Node:
        """Replace a recorded series by its expression, if that is arithmetic."""
        node = bare(node)
        if (
            isinstance(node, ql.VectorSelector)
            and NAME in promql.required(node)
            and not node.offset
        ):
            writers = self.selection.writers(node)
            if (
                len(writers) == 1
                and not writers[0].is_alert
                and Spans(self.selection).of_rule(writers[0]) < np.inf
            ):
                inner = self._expanded(writers[0].tree)
                return inner if operator(inner) in ("abs", *_UNDO) else node
        return node


def _narrowest(bands: list[Edges]) -> Edges:
    low, high = _UNKNOWN
    for other_low, other_high in bands:
        low, high = np.fmax(low, other_low), np.fmin(high, other_high)
    return low, high
