"""How far into the past the selected rules look."""

import math

import promql_parser as ql

from ld50.detectors.prometheus.promql import Node, children, milliseconds, operator, within
from ld50.detectors.prometheus.rule_file import Rule
from ld50.detectors.prometheus.selection import Selection


class Spans:
    """Spans of time in milliseconds, followed through the recording rules.

    With `least`, a part that a rule can do without is left out, such as one side of an `or`.
    """

    def __init__(self, selection: Selection, least: bool = False) -> None:
        self._selection, self._least = selection, least
        self._known: dict[Rule, float] = {}

    def of_rule(self, rule: Rule) -> float:
        """Give the past on which a rule depends. It is infinite if it reads its own results."""
        if rule not in self._known:
            self._known[rule] = math.inf
            waits = 0 if self._least else rule.duration("for") + rule.duration("keep_firing_for")
            self._known[rule] = self.of(rule.tree) + waits
        return self._known[rule]

    def of(self, node: Node) -> float:
        """Give the past on which an expression depends."""
        if isinstance(node, ql.VectorSelector):
            spans = [*map(self.of_rule, self._selection.feeders(node))]
        else:
            spans = [self.of(child) for child in children(node) if self._selection.origin(child)]
        if self._least and operator(node) == "unless":
            spans = spans[:1]
        is_choice = isinstance(node, ql.VectorSelector) or operator(node) == "or"
        inner = (min if self._least and is_choice else max)(spans, default=0)
        return _own(node, "offset") + _own(node, "range") + inner


def stated(selection: Selection, kind: str) -> list[int]:
    """List each "offset" or "range" that the running rules state, shortest first."""
    nodes = (node for rule in selection.running for node in within(rule.tree, ql.Expr))
    return sorted({_own(node, kind) for node in nodes} - {0})


def _own(node: Node, kind: str) -> int:
    return max(milliseconds(getattr(node, kind, None)), 0)
