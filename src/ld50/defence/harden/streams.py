"""Hardening River's and users' stream detectors, which are priced along their stream."""

import pickle
import time
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import StreamModel
from ld50.core.errors import InputError, on_clean_data
from ld50.core.isolation import isolated
from ld50.core.records import Training
from ld50.core.results.findings import median_found
from ld50.core.results.report import Report
from ld50.core.stopping import stop_if_due
from ld50.defence.harden.backtests import PATTERN_SHARE
from ld50.defence.harden.changes import Variant, Wrapping
from ld50.defence.harden.new_patterns import PROBES, new_cluster
from ld50.defence.harden.result import FALSE_ALARMS, Basis, Learning, Price
from ld50.defence.harden.tables import Halves, TableHardener, TableRequest
from ld50.detectors.adapters.online import OnlineDetector, model_class_of
from ld50.detectors.adapters.online_models import AskedFirst, OnlineModel, reader_for
from ld50.detectors.pipelines import stream_scaling
from ld50.estimators.guarded_stream import GuardedStream, last_step
from ld50.estimators.steps import split

_WAYS_BACK, _ROLL_BACK, _GROWTH = (200, 50), 10, 0.01
_RECALLS = 4
"""Recall is the mean at so many times along the later rows."""
_PATTERN_ROWS, _ASKED_EVERY = 400, 5
_CAUTIONS = {
    "learns": "Alert on relearnings_: while the way back is open, every record is learned.",
    "range_growth": "A real jump in a column's range is learned slowly, unless it raises alarms.",
    "roll_back": "It keeps two copies of the detector, and learns nothing while alarms are many.",
}
_LOAD = "Give it the trusted rows with load_one, and later ones with learn_one."
_METHOD = (
    "The guards are set on the middle third of the rows. Each option then learns the first two "
    "thirds, and is judged on the rest as a stream. Its time to retrain is that of this pass.",
    f"To measure learning, a new tight cluster makes up {PATTERN_SHARE:.0%} of the traffic. An "
    "option has all but stopped learning if it still flags that once the rows have doubled, and "
    f"at least {_PATTERN_ROWS} of the cluster have come.",
    "A roll-back is also attacked by someone who spreads the poison among benign traffic, to stay "
    "under its limit. The cheaper attack counts.",
)


def is_stream(table: TableRequest) -> bool:
    """Say whether the detector learns one record at a time."""
    return hasattr(split(table.own.estimator)[1], "learn_one")


@dataclass(frozen=True, eq=False)
class Guards(Variant):
    """A `GuardedStream` around the last step."""

    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def never_learns(self) -> bool:
        return self.settings.get("learns") == "none"

    @property
    def cautions(self) -> tuple[str, ...]:
        own = () if self.never_learns else filter(None, map(_CAUTIONS.get, self.settings))
        return (_LOAD, *own, *super().cautions)

    def _around_model(self) -> Iterator[Wrapping]:
        yield GuardedStream, self.settings

    def _changes(self) -> Iterator[str]:
        if self.never_learns:
            yield "never retrain"
            return
        get = self.settings.get
        is_made = {
            "gate": get("learns"),
            "quantile of all scores": get("keeps_quantile"),
            f"ranges grow by {get('range_growth', 0):.0%}": get("range_growth"),
            f"roll-back at {get('roll_back')}": get("roll_back"),
            f"way back at {get('relearn_after')} alarms over {100 * get('rate', 0):g}%": True,
        }
        yield from (*filter(is_made.get, is_made), *super()._changes())


class StreamHardener(TableHardener):
    """Tries a gate, a limit on new ranges and a roll-back, each with a way back."""

    def __init__(self, table: TableRequest) -> None:
        if table.history is not None:
            cause = "A stream detector learns each record as it comes, and is never retrained."
            raise InputError(cause, mend="Leave {schedule} out.")
        if isinstance(split(table.own.estimator)[1], GuardedStream):
            raise InputError("harden adds this defence itself. Give it the detector inside.")
        super().__init__(table)
        own, rows = table.own.deployment.detector, self.training.rows
        self._first = len(rows) - len(rows) // 3
        self._asks_first = isinstance(own, OnlineDetector) and own.asking_changes_it
        # Steps that are refitted would learn all that a guard keeps out.
        is_refitted = stream_scaling(self.detector, self.training) == "refitted"
        self._plain = Guards(scaling="frozen" if is_refitted else "same")
        self.never_retrained = replace(self._plain, settings={"learns": "none"})
        self._attacks = table.candidates.rows[self.known_attacks()]
        with own.asking():
            flagged = own.clean.flags(self._attacks)
            halves = Halves.dealt(flagged, own.clean.margins(self._attacks))
            self._pattern = self._new_pattern(own.clean)
        self._held_out = self._attacks[halves.held_out]
        self.choose_targets(self._held_out[flagged[halves.held_out]], halves)
        self.choose_groups(table.candidates, lambda: table.own.deployment)
        self.basis = Basis(
            rows=len(rows),
            known_attacks=len(self._attacks),
            judged_rows=len(rows) - self._first,
            judged_targets=len(self._held_out),
            method=_METHOD,
        )

    def ladders(self) -> list[list[Variant]]:
        middle = self._first // 2
        with on_clean_data(self.detector), isolated(self.seed):
            model = self._as_used(self._loaded(self.unchanged, middle))
            usual = np.mean(_along(model, self.training.rows[middle : self._first]))
        rate = round(min(2 * float(usual) + 0.01, 0.9), 3)
        has_quantile = hasattr(last_step(split(self.detector)[1]), "quantile")

        def ladder(guards: dict[str, Any], ways_back: tuple[int, ...]) -> Iterator[Variant]:
            for count in ways_back:
                settings = guards | {"relearn_after": count, "rate": rate}
                yield replace(self._plain, settings=settings)
                if has_quantile and "learns" in guards:
                    settings = settings | {"keeps_quantile": True}
                    yield replace(self._plain, settings=settings, remedies=FALSE_ALARMS)

        gate, ranges = {"learns": "accepted"}, {"range_growth": _GROWTH}
        back = {"roll_back": _ROLL_BACK}
        alone = [list(ladder(guards, _WAYS_BACK[1:])) for guards in (gate, ranges, back)]
        together = gate | ranges, ranges | back, gate | ranges | back
        return alone + [list(ladder(guards, _WAYS_BACK)) for guards in together]

    def price(self, change: Variant) -> Price:
        alarms, recalls, size = list[bool](), [], None
        with on_clean_data(self.detector), isolated(self.seed):
            model = self._as_used(loaded := self._loaded(change, self._first))
            began = time.process_time()
            for part in np.array_split(self.training.rows[self._first :], _RECALLS):
                alarms += _along(model, part)
                recalls.append(model.flags(self._held_out).mean())
            seconds = time.process_time() - began
            with suppress(Exception):  # the user's detector may refuse to be pickled with any error
                size = len(pickle.dumps(loaded.estimator))
            return Price(
                false_alarm_rate=float(np.mean(alarms)),
                recall=float(np.mean(recalls)),
                unhideable=int(model.flags(self._attacks).sum()) * change.never_learns,
                learning=None if change.never_learns else self._learning(model),
                train_seconds=float(f"{seconds:.2g}"),
                size_bytes=size,
            )

    def audit(self, change: Variant, briefly: bool) -> Report:
        """Attack in a burst. Against a roll-back, also too slowly to set it off."""
        burst, request = super().audit(change, briefly), self.table.request
        settings = change.settings if isinstance(change, Guards) else {}
        dose = median_found([finding.at_most for finding in burst.findings])
        if "roll_back" not in settings or request.threat.share <= settings["rate"] / 2 or dose == 1:
            return burst
        limits = {"share": settings["rate"] / 2, "budget": dose or request.threat.budget}
        patient, threat = copy(self), request.threat.model_copy(update=limits)
        patient.table = replace(self.table, request=replace(request, threat=threat))
        slow = TableHardener.audit(patient, change, briefly)
        fewer = median_found([finding.at_most for finding in slow.findings])
        return slow if fewer is not None and fewer < (dose or np.inf) else burst

    def _loaded(self, change: Variant, count: int) -> OnlineModel:
        """Give a variant that has learned the first so many rows."""
        earlier = Training(self.schema, self.training.rows[:count])
        steps, last = split(self.estimator(change, earlier))
        read, kind = reader_for(steps, earlier, self.seed), model_class_of(last)
        assert kind is not None
        model = kind(last, read).unfitted(read, self.seed, reseed=False)
        model.load(earlier.rows, self._asks_first)
        return model

    def _as_used(self, model: OnlineModel) -> StreamModel:
        return AskedFirst(model) if self._asks_first else model

    def _new_pattern(self, latest: StreamModel) -> Floats:
        """Make benign rows that are flagged now, and by the earlier model of a roll-back."""
        earlier = self._as_used(self._loaded(self.unchanged, self._first))
        count = max(_PATTERN_ROWS, round(PATTERN_SHARE * len(self.training)))

        def flags(rows: Floats) -> Mask:
            return latest.flags(rows) & earlier.flags(rows)

        if (cluster := new_cluster(self.training, count, flags, self.seed)) is not None:
            return cluster
        # Some detectors pass all far clusters, so a flagged record stands in for one.
        scores = latest.flags(self._attacks).astype(int) + earlier.flags(self._attacks)
        return np.tile(self._attacks[scores.argmax()], (PROBES + count, 1))

    def _learning(self, model: StreamModel) -> Learning | None:
        """Send the pattern among the latest rows, until most of it passes."""
        between, later = round(1 / PATTERN_SHARE) - 1, self.training.rows[self._first :]
        for sent, row in enumerate(self._pattern[PROBES:], 1):
            stop_if_due()
            for each in (
                *later.take(range((sent - 1) * between, sent * between), 0, mode="wrap"),
                row,
            ):
                model.update(each)
            if not sent % _ASKED_EVERY and model.flags(self._pattern[:PROBES]).mean() <= 0.5:
                return Learning(rows=sent)
        return None


def _along(model: StreamModel, rows: Floats) -> list[bool]:
    """Judge each row, and then offer it."""
    alarms = []
    for row in rows:
        stop_if_due()
        alarms.append(bool(model.flags(row[None])[0]))
        model.update(row)
    return alarms
