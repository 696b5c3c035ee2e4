"""Ask promtool what rules make of many versions of one series, in one call."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import promql_parser as ql

from ld50.core.arrays import Floats, Mask
from ld50.core.errors import InputError
from ld50.data.files.metric_names import NAME, Labels, as_string, series_name
from ld50.detectors.prometheus import promql
from ld50.detectors.prometheus.promql import milliseconds
from ld50.detectors.prometheus.promtool import (
    CANDIDATE,
    MOST_SAMPLES,
    QUERY,
    TIME,
    run_tests,
    written_values,
)
from ld50.detectors.prometheus.rewriting import can_keep_apart, kept_apart, on_the_clock
from ld50.detectors.prometheus.rule_file import Rule
from ld50.detectors.prometheus.selection import Selection
from ld50.detectors.prometheus.spans import Spans

_OWN = "ld50_own"
LOOKBACK_MS = 300_000
"""How far back a selector with no range looks for a sample."""
_MOST_SERIES = 40
"""In one test. Beyond that, another copy costs nearly what it would alone."""
_ANSWERS_A_QUERY = 600
_MOST_TIMES_A_QUERY = 100


Others = Sequence[tuple[Labels, Floats]]
"""The other series that the rules read, at each step."""


@dataclass(frozen=True)
class Answers:
    """What promtool made of a candidate at each step, from the first that was asked about."""

    firing: Mask
    """A row for each judged alert's name."""
    operands: dict[str, Floats]
    """The values of each expression that was asked for. NaN is no result."""


@dataclass(frozen=True, eq=False)
class Replayer:
    """Runs the selected rules on evenly spaced samples, in which NaN is a gap."""

    selection: Selection
    start_ms: int
    step_ms: int
    interval_ms: int
    """Between evaluations."""
    place: str
    """What messages call the rules."""

    @cached_property
    def alerts(self) -> list[str]:
        """The names of the judged alerts. Rules may share one."""
        return list(dict.fromkeys(rule.name for rule in self.selection.alerts))

    def ask(
        self,
        rows: Sequence[Floats],
        others: Others,
        first: int,
        operands: Sequence[str],
        exact: bool,
    ) -> list[Answers]:
        """Replay each row as the audited series.

        If `exact`, each gets a test of its own, on its whole history. Otherwise they share tests
        under a label that tells them apart, and the samples that cannot matter are left out.
        """
        gaps = np.isnan(max(rows, key=len))
        is_alike = all((np.isnan(row) == gaps[: len(row)]).all() for row in rows)
        size = (
            min(len(rows), self._most_copies // (1 + len(others))) if is_alike and not exact else 1
        )
        skipped = 0 if exact else self._needless(first)
        if size > 1:
            with suppress(InputError):  # if the fault is not in the sharing, it is met again below
                return self._ask(rows, others, first, operands, skipped, size)
        return self._ask(rows, others, first, operands, skipped, 1)

    def _ask(
        self,
        rows: Sequence[Floats],
        others: Others,
        first: int,
        operands: Sequence[str],
        skipped: int,
        size: int,
    ) -> list[Answers]:
        asked = [f'ALERTS{{alertstate="firing",alertname={as_string(n)}}}' for n in self.alerts]
        asked += (f"vector({t})" if promql.is_scalar(promql.parsed(t)) else t for t in operands)
        texts = [self._own(self._rewritten(text, skipped, size > 1), others) for text in asked]
        tests = []
        for at in range(0, len(rows), size):
            copies = rows[at : at + size]
            steps = range(first - skipped, max(map(len, copies)) - skipped)
            queries = self._queries(texts, at * len(texts), steps, size * (1 + len(others)))
            inputs = self._inputs(copies, others, skipped, size > 1)
            tests.append(
                {
                    "input_series": [*inputs],
                    "promql_expr_test": [*queries],
                    "interval": f"{self.step_ms}ms",
                }
            )
        found = np.full((len(rows), len(texts), max(map(len, rows)) - first), np.nan)
        groups = self._groups(skipped, size > 1)
        for number, copy, time_ms, value in run_tests(groups, tests, self.interval_ms, self.place):
            at, query = divmod(number, len(texts))
            copies_of = slice(at, at + size) if copy is None else at + copy
            found[copies_of, query, time_ms // self.step_ms + skipped - first] = value
        parts = (
            np.split(own[:, : len(row) - first], [len(self.alerts)])
            for own, row in zip(found, rows, strict=True)
        )
        return [
            Answers(~np.isnan(a), dict(zip(operands, values, strict=True))) for a, values in parts
        ]

    @cached_property
    def _subqueries(self) -> list[list[tuple[int, int]]]:
        """The range and the step of each subquery, by rule."""
        return [
            [
                (milliseconds(one.range), milliseconds(one.step) or self.interval_ms)
                for one in promql.within(rule.tree, ql.SubqueryExpr)
            ]
            for rule in self.selection.running
        ]

    @cached_property
    def _most_copies(self) -> int:
        """How many candidates can share a test."""
        for rule in self.selection.running:
            sees_all = "limit" in rule.group.settings or "query" in "".join(rule.labels.values())
            if sees_all or not can_keep_apart(rule.tree, self.selection):
                return 1
        held = max(sum(span // step for span, step in rule) for rule in self._subqueries)
        return min(_MOST_SERIES, MOST_SAMPLES // (3 * held + 150))

    def _needless(self, first: int) -> int:
        """Count the first samples on which no verdict from `first` on depends."""
        rules = self.selection.running
        reach = max(map(Spans(self.selection).of_rule, self.selection.alerts)) + 2 * LOOKBACK_MS
        if math.isinf(reach) or any("@" in rule.fields["expr"] for rule in rules):
            return 0
        steps = (step for rule in self._subqueries for _, step in rule)
        cycle = math.lcm(self.step_ms, self.interval_ms, *steps)
        spare_ms = max(0, first * self.step_ms - int(reach) - self.interval_ms)
        return spare_ms // cycle * cycle // self.step_ms

    def _rewritten(self, text: str, skipped: int, shared: bool) -> str:
        text = kept_apart(text, self.selection) if shared else text
        return on_the_clock(text, self.start_ms + skipped * self.step_ms)

    def _groups(self, skipped: int, shared: bool) -> list[dict[str, Any]]:
        def fields(rule: Rule) -> dict[str, Any]:
            return rule.fields | {"expr": self._rewritten(rule.fields["expr"], skipped, shared)}

        # Groups of two files may share a name.
        return [
            {
                "name": f"{group.name} ({number})",
                **_typed(group.settings),
                "rules": [*map(fields, rules)],
            }
            for number, (group, rules) in enumerate(self.selection.groups.items(), 1)
        ]

    def _inputs(
        self, rows: Sequence[Floats], others: Others, skipped: int, shared: bool
    ) -> Iterator[dict[str, str]]:
        for copy, row in enumerate(rows):
            for labels, values in [(self.selection.audited, row), *others]:
                name = series_name({**labels, CANDIDATE: str(copy)} if shared else labels)
                yield {"series": name, "values": written_values(values[skipped : len(row)])}

    def _queries(
        self, texts: list[str], number: int, steps: range, series: int
    ) -> Iterator[dict[str, str]]:
        """Ask for each expression at every time, a stretch of times in each query."""
        stamp = f'on () group_left ({TIME}) count_values("{TIME}", vector(time()))'
        most = min(_MOST_TIMES_A_QUERY, _ANSWERS_A_QUERY // series + 1)
        for query, text in enumerate(texts):
            step = self.interval_ms if query < len(self.alerts) else self.step_ms
            start = math.ceil(steps.start * self.step_ms / step) * step
            times = range(start, steps.stop * self.step_ms, step)
            numbered = f'label_replace({text}, "{QUERY}", "{number + query}", "{_OWN}", "yes")'
            stamped = f"max by ({CANDIDATE}, {QUERY}) ({numbered}) * {stamp}"
            for part in (times[at : at + most] for at in range(0, len(times), most)):
                # One millisecond less, since a range holds its first moment only before version 3.
                expression = f"last_over_time(({stamped})[{len(part) * step - 1}ms:{step}ms])"
                yield {"expr": expression, "eval_time": f"{part[-1]}ms"}

    def _own(self, text: str, others: Others) -> str:
        """Mark the results of an expression, unless their labels are another series'."""
        own = self.selection.audited
        kin = [k for k, _ in others if k[NAME] == own[NAME] or k.keys() == own.keys()]
        text = f'label_replace({text}, "{_OWN}", "yes", "", "")'
        for name in sorted({name for labels in kin for name in labels} - {NAME}):
            if values := sorted({k[name] for k in kin if name in k} - {own.get(name)}):
                pattern = as_string("|".join(map(re.escape, values)))
                text = f'label_replace({text}, "{_OWN}", "", {as_string(name)}, {pattern})'
        return text


def _typed(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn a group's limit back into a number, since all of a file is read as text."""
    return {k: int(v) if k == "limit" and v.isdecimal() else v for k, v in settings.items()}
