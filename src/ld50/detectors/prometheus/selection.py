"""Work out which rules of a file are about the audited series, and in what order they run."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import promql_parser as ql

from ld50.core.errors import InputError
from ld50.core.formatting import listed, printable
from ld50.data.files.metric_names import NAME, Labels
from ld50.detectors.prometheus import promql
from ld50.detectors.prometheus.promql import Node, bare, children, operator, selectors
from ld50.detectors.prometheus.rule_file import Group, Rule

OTHER_METRICS = "about other series"
_ANY = None
"""Stands for a label's value that only evaluation can tell."""
_SETS_A_LABEL = {"label_replace", "label_join", "count_values"}
_OF_COUNTERS = {"rate", "irate", "increase"}


class Origin(IntEnum):
    """What the result of an expression comes from. The highest one counts."""

    NOTHING = 0
    """It has no result, since it needs a metric that was not given."""
    CONSTANT = 1
    OTHERS = 2
    """Other series that were given."""
    AUDITED = 3


@dataclass(frozen=True)
class _Source:
    """A given series, or those that a rule writes."""

    origin: Origin
    labels: dict[str, frozenset[str | None]]
    """The values that each label may have. A rule's are overstated, so no match is missed."""

    def may_match(self, selector: Node) -> bool:
        return all(
            any(v is _ANY or promql.accepts(m, v) for v in self.labels.get(m.name, [""]))
            for m in promql.matchers(selector)
        )


class Selection:
    """The alerts that depend on the audited series, and the rules that they need."""

    def __init__(
        self,
        rules: Sequence[Rule],
        audited: Labels,
        others: Sequence[Labels],
        names: Sequence[str] = (),
    ) -> None:
        self.audited, self.others = audited, list(others)
        self._given = [
            _Source(origin, {name: frozenset([value]) for name, value in labels.items()})
            for origin, group in ((Origin.AUDITED, [audited]), (Origin.OTHERS, others))
            for labels in group
        ]
        self.rules = [rule for rule in rules if not fault_in(rule)]
        self._written: dict[Rule, _Source] = {}
        while self._spread():
            pass
        live = [
            rule.name for rule, source in self._written.items() if source.origin > Origin.CONSTANT
        ]
        for rule in rules:
            words = set(re.findall(r"[\w:]+", rule.fields["expr"]))
            if fault_in(rule) and words & {*live, audited.get(NAME)}:
                raise InputError(f"{printable(rule.name)} is {fault_in(rule)}.", place=rule.place)
        self.skipped = {r: why for r in rules if r.is_alert and (why := self._why_skipped(r))}
        """The alerts that cannot be judged, with the reason."""
        self.alerts = [
            rule
            for rule in rules
            if rule.is_alert and rule not in self.skipped and (not names or rule.name in names)
        ]

    def origin(self, node: Node) -> Origin:
        """Tell what an expression's result comes from."""
        if isinstance(node, ql.VectorSelector):
            return max((s.origin for s in self._sources(node)), default=Origin.NOTHING)
        origins, name = [self.origin(child) for child in children(node)], operator(node)
        if name.startswith("absent"):
            return max(*origins, Origin.CONSTANT)
        needed = {"or": [], "unless": origins[:1]}.get(name, origins)
        return Origin.NOTHING if Origin.NOTHING in needed else max(origins, default=Origin.CONSTANT)

    def writers(self, selector: Node) -> list[Rule]:
        """List the rules whose results a selector may read."""
        return [rule for rule, source in self._written.items() if source.may_match(selector)]

    def _needed_by(self, rules: Iterable[Rule], read: Callable[[Node], list[Rule]]) -> list[Rule]:
        """List these rules and all that they read, in the order of the files."""
        found, waiting = set[Rule](), list(rules)
        while waiting:
            if (rule := waiting.pop()) not in found:
                found.add(rule)
                waiting += (writer for one in selectors(rule.tree) for writer in read(one))
        return [rule for rule in self.rules if rule in found]

    @cached_property
    def groups(self) -> dict[Group, list[Rule]]:
        """The rules to run. A group follows those that it reads, or else the order of the files."""
        waiting: dict[Group, list[Rule]] = {}
        for rule in self._needed_by(self.alerts, self.writers):
            waiting.setdefault(rule.group, []).append(rule)
        reads = {
            g: {rule.group for rule in self._needed_by(rules, self.feeders)}
            for g, rules in waiting.items()
        }
        ordered = {}
        while waiting:
            ready = (g for g in waiting if all(g in reads[h] for h in reads[g] & waiting.keys()))
            group = next(ready, next(iter(waiting)))
            ordered[group] = waiting.pop(group)
        return ordered

    @property
    def running(self) -> list[Rule]:
        """The rules to run, in order."""
        return [rule for rules in self.groups.values() for rule in rules]

    @cached_property
    def others_read(self) -> list[int]:
        """List the places of the other series that the running rules select."""
        used = [one for rule in self.running for one in selectors(rule.tree)]
        mixes = any(
            map(_mixes_labels, (n for r in self.running for n in promql.within(r.tree, ql.Expr)))
        )
        return [
            at
            for at, labels in enumerate(self.others)
            if mixes or {**labels, NAME: ""} == {**self.audited, NAME: ""}
            if any(map(self._given[at + 1].may_match, used))
        ]

    def is_counter(self, place: int = 0) -> bool:
        """Tell whether a rule takes the rate of a given series. The audited one is at place 0."""
        calls = (call for rule in self.running for call in promql.within(rule.tree, ql.Call))
        ranges = (bare(call.args[0]) for call in calls if operator(call) in _OF_COUNTERS)
        direct = (one.vector_selector for one in ranges if isinstance(one, ql.MatrixSelector))
        return any(map(self._given[place].may_match, direct))

    def missing(self, rules: Iterable[Rule]) -> list[str]:
        """Name the series that rules read, directly or through others, and that nothing gives."""
        found, seen, waiting = dict[str, None](), set[Rule](), list(rules)
        while waiting:
            seen.add(rule := waiting.pop(0))
            for one in selectors(rule.tree):
                name = promql.required(one).get(NAME)
                recorders = [r for r in self.rules if r.name == name and not r.is_alert]
                unwritten = [r for r in recorders if r not in self._written]
                if not self.origin(one):
                    waiting += (recorder for recorder in unwritten if recorder not in seen)
                    found |= {} if unwritten or not name else {selector_text(one): None}
        return list(found)

    def feeders(self, selector: Node) -> list[Rule]:
        """List the writers that a selector is meant to read.

        One with no name may match nearly any rule's results, its own included. So only the rules
        that read nothing but given series count for it.
        """
        return [
            rule
            for rule in self.writers(selector)
            if NAME in promql.required(selector)
            or all(NAME in promql.required(s) and not self.writers(s) for s in selectors(rule.tree))
        ]

    def _sources(self, selector: Node) -> list[_Source]:
        return [s for s in (*self._given, *self._written.values()) if s.may_match(selector)]

    def _spread(self) -> bool:
        """Note what each rule may write, given what is known so far. Says whether that changed."""
        before = dict(self._written)
        for rule in self.rules:
            if origin := self.origin(rule.tree):
                self._written[rule] = _Source(origin, self._labels_from(rule))
        return before != self._written

    def _labels_from(self, rule: Rule) -> dict[str, frozenset[str | None]]:
        labels: dict[str, frozenset[str | None]] = {}
        for source in (s for one in selectors(rule.tree) for s in self._sources(one)):
            for name, values in source.labels.items():
                labels[name] = labels.get(name, frozenset([""])) | values
        for node in promql.within(rule.tree, ql.Expr):
            if operator(node) in _SETS_A_LABEL:
                labels[bare(children(node)[1]).val] = frozenset([_ANY])
            elif operator(node).startswith("absent"):
                labels |= {
                    m.name: frozenset([_ANY]) for s in selectors(node) for m in promql.matchers(s)
                }
        own: dict[str, str | None] = {k: _ANY if "{{" in v else v for k, v in rule.labels.items()}
        own |= {NAME: rule.name}
        if rule.is_alert:
            own |= {NAME: "ALERTS", "alertname": rule.name, "alertstate": _ANY}
        return labels | {name: frozenset([value]) for name, value in own.items()}

    def _why_skipped(self, alert: Rule) -> str:
        if fault := fault_in(alert):
            return fault
        if self.origin(alert.tree) == Origin.AUDITED and not self._fires_on_absence(alert.tree):
            return ""
        reads = any(self._may_read(one, set()) for one in selectors(alert.tree))
        return (
            f"in need of {listed(self.missing([alert]), 3) or 'other series'}"
            if reads
            else OTHER_METRICS
        )

    def _may_read(self, selector: Node, seen: set[Rule]) -> bool:
        """Tell whether a selector would depend on the audited series, if no metric were missing."""
        name = promql.required(selector).get(NAME)
        unwritten = {r for r in self.rules if r.name == name and r not in self._written} - seen
        inner = (one for rule in unwritten for one in selectors(rule.tree))
        seen |= unwritten
        return self.origin(selector) == Origin.AUDITED or any(
            self._may_read(s, seen) for s in inner
        )

    def _fires_on_absence(self, node: Node) -> bool:
        """Recognise `... or absent(x)`, which would always fire only because x was not given."""
        if operator(node := bare(node)) == "or":
            return any(map(self._fires_on_absence, children(node)))
        return self.origin(node) == Origin.CONSTANT and not all(map(self.origin, selectors(node)))


def _mixes_labels(node: Node) -> bool:
    """Tell whether a node can bring together series whose labels differ."""
    if isinstance(node, ql.BinaryExpr):
        return bool(node.modifier and node.modifier.matching)
    is_special = operator(node).startswith(("absent", "histogram", "label_", "scalar"))
    return is_special or isinstance(node, ql.AggregateExpr)


def fault_in(rule: Rule) -> str:
    """Say why a rule's expression cannot be parsed, if it cannot."""
    try:
        promql.parsed(rule.fields["expr"])
    except ValueError as error:
        return f"not PromQL that can be read ({printable(str(error))})"
    return ""


def selector_text(selector: Node) -> str:
    """Write a selector for a message, without its offset."""
    conditions = ",".join(map(str, selector.matchers.matchers))
    return printable((selector.name or "") + (f"{{{conditions}}}" if conditions else ""))
