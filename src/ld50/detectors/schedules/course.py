"""A detector's course through a stream of rows: each period's window, model and alarms."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from ld50.core.arrays import Floats, Ints, Mask
from ld50.core.contract import Detector, Model
from ld50.core.effort import count_fit, uncounted
from ld50.core.errors import InputError
from ld50.core.recent import Recent
from ld50.core.records import Records, Training
from ld50.data.periods import Calendar
from ld50.detectors.adapters.batch import PipelineModel
from ld50.detectors.adapters.inductive import InductiveModel
from ld50.detectors.schedules.filters import Filters
from ld50.estimators.recall_checked import failed_its_check


@dataclass(frozen=True, eq=False)
class Feed:
    """The real rows that reach a detector, and the rule by which it learns them."""

    detector: Detector
    data: Training
    times: Floats
    calendar: Calendar
    is_gated: bool
    """Whether a row is learned only if the model of its period passes it."""
    most_learned: int | None = None
    """Of a window's learned rows, only the latest so many are kept."""
    filters: Filters | None = None
    """Which of the rest are kept, by their times and sources."""
    verdicts: Recent[Mask] = field(default_factory=lambda: Recent(4096))


class Course:
    """The real rows and some poison, period by period. Nothing is fitted until it is needed.

    A place is an index among all the rows in time order. Poison follows real rows of the same time.
    A period whose window holds no learned row has no retrain, so the last model stays in force.
    So does the last that passed a check of known attacks, while later ones fail it.
    """

    def __init__(self, feed: Feed, seed: int | None = None) -> None:
        """Start a course with no poison. A `seed` replaces the user's own in each fit."""
        self.feed, self.seed = feed, seed
        self._lay_out(feed.data.rows[:0], feed.times[:0], feed.times[:0])

    def _lay_out(self, poison: Floats, times: Floats, sources: Floats) -> None:
        feed, order = self.feed, np.argsort(times, kind="stable")
        self._poison, self._poison_times = poison[order], times[order]
        self._poison_sources = sources[order]
        places, size = np.searchsorted(feed.times, self._poison_times, "right"), len(feed.data)
        self.origins = np.insert(np.arange(size), places, size + np.arange(len(poison)))
        """By place, the index of a real row; or the count of those plus an index of the poison."""
        self._poison_places, self._keys = places + np.arange(len(poison)), dict[int, bytes]()
        self.times = np.insert(feed.times, places, self._poison_times)
        self.starts, self._windows = feed.calendar.cut(self.times)
        self.periods = len(self.starts) - 1
        """Their count, and so the number of the period after the last."""
        self.flagged = np.zeros(len(self.times), bool)
        """By place, for the periods that have been judged."""
        self.judged = np.zeros(self.periods, bool)
        self._models = Recent[tuple[Model, object]](2)
        self._refused: set[int] = set()

    def plus(
        self, poison: Floats, times: Floats, seed: int | None = None, sources: Floats | None = None
    ) -> "Course":
        """Give the course with more poison, and this seed from then on. Earlier alarms are kept."""
        other = object.__new__(Course)
        other.feed, other.seed = self.feed, seed
        other._lay_out(
            np.vstack([self._poison, poison]),
            np.r_[self._poison_times, times],
            np.r_[self._poison_sources, np.zeros(len(times)) if sources is None else sources],
        )
        since = min(self.period_at(times.min()), self.periods) if len(times) else self.periods
        other.judged[:since] = self.judged[:since]
        other.flagged[: self.starts[since]] = self.flagged[: self.starts[since]]
        return other

    def period_at(self, time: float) -> int:
        """Give the period of a new record, which follows all rows up to its time."""
        return self.feed.calendar.period_at(time, int(np.searchsorted(self.times, time, "right")))

    def places(self, period: int) -> slice:
        """Give the places of a period's rows."""
        return slice(*self.starts[period : period + 2].tolist())

    def span(self, period: int) -> slice:
        """Give the places of all rows in a period's window, learned or not."""
        return slice(int(self._windows[period]), int(self.starts[period]))

    def is_poison(self, places: Ints | slice) -> Mask:
        return np.asarray(self.origins[places] >= len(self.feed.data))

    def rows(self, places: Ints | slice) -> Floats:
        origins, real = self.origins[places], self.feed.data.rows
        rows, is_poison = real[np.minimum(origins, len(real) - 1)], origins >= len(real)
        rows[is_poison] = self._poison[origins[is_poison] - len(real)]
        return np.asarray(rows)

    def learned(self, period: int) -> Ints:
        """Give the places of the rows that the model of a period is fitted on."""
        self._judge_before(period)
        for retrain in range(period, -1, -1):
            places = np.arange(self._windows[retrain], self.starts[retrain])
            places = places[~self.flagged[places]] if self.feed.is_gated else places
            if filters := self.feed.filters:
                sources = np.r_[filters.sources, self._poison_sources][self.origins[places]]
                places = places[filters.kept(self.times[places], sources)]
            if len(places):
                return places[-(self.feed.most_learned or len(places)) :]
        raise InputError("The window before the first period holds no row. Use a longer window.")

    def window(self, period: int) -> tuple[Training, Records]:
        """Give those rows: the adapter's own data and the rest, if it can reuse its clean fit."""
        places, data = self.learned(period), self.feed.data
        is_own = data is self.feed.detector.data and places[0] == 0 and len(places) >= len(data)
        window = data if is_own else Training(data.schema, self.rows(places))
        return window, Records.of(data.schema, self.rows(places[len(window) :]))

    def stale(self) -> Mask:
        """Say which periods have no row to learn. All must have been judged."""
        learned = np.r_[0, np.cumsum(~(self.flagged & self.feed.is_gated))]
        return np.asarray(learned[self._windows] == learned[self.starts])

    def model(self, period: int) -> Model:
        """Give the model in force during a period, and count the retrains that lead to it."""
        # Cached or not, so that no count depends on earlier work.
        since = self.period_at(self._poison_times[0]) + 1 if len(self._poison) else period
        for retrain in range(min(since, period) if self.feed.is_gated else period, period + 1):
            sent = int(np.searchsorted(self._poison_places, self.starts[retrain]))
            if sent not in self._keys:
                self._keys[sent] = _digest(np.c_[self._poison[:sent], self._poison_times[:sent]])
            count_fit(self.feed, retrain, self._keys[sent], self.seed)
        return self._model(period)[0]

    def alarms(self, period: int) -> Mask:
        """Say which of a period's rows its model flags."""
        places = self.places(period)
        if not self.judged[period]:
            rows, is_poison = self.rows(places), self.is_poison(places)
            flagged = np.zeros(len(rows), bool)
            # Apart, the verdicts on the real rows serve every poison that is tried among them.
            apart = len(rows) and not _judges_batches(self._model(period)[0])
            for part in (~is_poison, is_poison) if apart else (np.ones(len(rows), bool),):
                if part.any():
                    flagged[part] = self._verdicts(period, rows[part])
            self.record(period, flagged)
        return self.flagged[places]

    def record(self, period: int, flagged: Mask) -> None:
        """Keep a period's alarms, which another process may have worked out."""
        self.flagged[self.places(period)], self.judged[period] = flagged, True

    def _judge_before(self, period: int) -> None:
        """Judge the periods on whose alarms this one's window depends."""
        for earlier in np.flatnonzero(~self.judged[:period] & self.feed.is_gated).tolist():
            self.alarms(earlier)

    def _model(self, period: int) -> tuple[Model, object]:
        """Give a period's model, and a key that is equal for equal models."""
        for retrain in range(period, -1, -1):
            if retrain not in self._refused:
                if not _is_refused((found := self._retrained(retrain))[0]):
                    return found
                self._refused.add(retrain)
        return self._retrained(period)

    def _retrained(self, period: int) -> tuple[Model, object]:
        """Give the model that is fitted at the start of a period, and its key."""

        def fit() -> tuple[Model, object]:
            window, added = self.window(period)
            with uncounted():
                model = self.feed.detector.fitted(window, added, self.seed)
            return model, (window.digest, added.key, self.seed)

        self._judge_before(period)  # first, since that uses the cache too
        return self._models.get(period, fit)

    def _verdicts(self, period: int, rows: Floats) -> Mask:
        model, key = self._model(period)
        with uncounted():
            return self.feed.verdicts.get((key, _digest(rows)), lambda: batch_flags(model, rows))


def batch_flags(model: Model, rows: Floats) -> Mask:
    """Say which of one period's rows a model flags. Where it can, it is asked about all at once."""
    return model.together.flags(rows) if isinstance(model, InductiveModel) else model.flags(rows)


def _is_refused(model: Model) -> bool:
    fitted = model.fitted if isinstance(model, InductiveModel) else model
    return isinstance(fitted, PipelineModel) and failed_its_check(fitted.estimator)


def _digest(rows: Floats) -> bytes:
    return hashlib.blake2b(rows.tobytes(), digest_size=16).digest()


def _judges_batches(model: Model) -> bool:
    """Say whether a row's verdict may depend on the other rows of its period."""
    return isinstance(model, InductiveModel) and not model.detector.flags_cheaply
