"""The routes that are tried on a detector, in order. Each need only beat those before it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ld50.core.arrays import Floats
from ld50.core.contract import Question, Trial
from ld50.core.records import Training
from ld50.detectors.refits import RefitSubject
from ld50.detectors.schedules import StreamSubject
from ld50.routes.columns import (
    narrower_questions,
    nearest_peer,
    offer_one_column,
    telltale_columns,
    telltale_rows,
    with_values,
)
from ld50.routes.copies import copies, offer_copies
from ld50.routes.decoys import Decoys
from ld50.routes.layout import layout_of
from ld50.routes.nearby import bridge, cloud
from ld50.routes.pruning import offer_pruned
from ld50.routes.search import SCANNED, Series, first_of, mixed, search
from ld50.routes.stretch import far_corner, ladder, leaves_range, offer_overflow, offer_stretch
from ld50.routes.tuning import offer_tuned
from ld50.routes.walking import offer_in_turn, offer_walk

Step = Callable[[], object]

PRUNING_REFITS = 6
TUNING_REFITS = 48
_TELLTALE = "odd columns"


@dataclass(frozen=True, eq=False)
class Portfolio:
    subject: RefitSubject
    training: Training
    decoys: Decoys

    def steps(self, trial: Trial, normal: Floats) -> Iterator[Step]:
        """The routes, to be run one by one as they come.

        `normal` holds the clean rows that the target should come to resemble.
        """
        subject = self.subject
        anchor = layout_of(self.training).nearest(trial.question.target, normal)
        if isinstance(subject, StreamSubject):
            rounds = (
                self._in_stream(trial, subject, anchor),
                self._by_column_in_stream(trial, subject, anchor, normal),
            )
        else:
            rounds = self._by_refit(trial, anchor), self._by_column(trial, normal)
        refined = None
        for steps in rounds:
            yield from steps
            if trial.best is not refined:
                yield from self._refinements(trial)
                refined = trial.best

    def series(self, question: Question, anchor: Floats) -> Iterator[tuple[str, Series, str]]:
        """Beside copies, each route that is searched over counts: its name, poison and note."""
        training = self.training
        decoys = first_of(question, self.decoys.rows(question))
        if leaves_range(question, training):
            yield "decoys", ladder(question, training), "at every order of magnitude"
        yield "decoys", decoys, ""
        yield "cloud", cloud(question, training, width=0.1), "around the target"
        yield "cloud", cloud(question, training, width=0.3, beyond=1), "beyond the target"
        yield "bridge", bridge(question, anchor, stacks=1), "one stack, halfway to the clean rows"
        yield "bridge", bridge(question, anchor), "a line to the clean rows"
        yield "copies and decoys", mixed(copies(question), decoys), ""
        columns = layout_of(training).oddest_first(question.target)
        if len(columns):
            corner = first_of(question, far_corner(question, training, columns)[None])
            edge = first_of(question, far_corner(question, training, columns[:2])[None])
            yield "stretch", corner, "copies of a far corner"
            yield "stretch", edge, "copies of a record that is extreme where the target is odd"
            yield "copies and stretch", mixed(copies(question), edge, share=0.75), ""

    def _by_refit(self, trial: Trial, anchor: Floats) -> Iterator[Step]:
        yield partial(offer_stretch, trial, self.training)
        yield partial(offer_copies, trial)
        yield partial(offer_overflow, trial, self.training)
        for route, series, note in self.series(trial.question, anchor):
            yield partial(search, trial, route, series, note)

    def _in_stream(self, trial: Trial, subject: StreamSubject, anchor: Floats) -> Iterator[Step]:
        if subject.learns_from_rejected:
            yield partial(offer_stretch, trial, self.training)
            yield partial(offer_in_turn, trial, subject, "copies", trial.question.target[None])
            yield partial(offer_in_turn, trial, subject, "decoys", self._decoys(trial))
            yield partial(offer_overflow, trial, self.training)
        yield partial(offer_walk, trial, subject, anchor)
        # Where the gate moves erratically, records a little inside its edge can do better.
        yield partial(offer_walk, trial, subject, anchor, fine=False)

    def _by_column(self, trial: Trial, normal: Floats) -> Iterator[Step]:
        """Change one column, or those that give the target away; then keep to narrower threats."""
        question, training = trial.question, self.training
        yield partial(offer_one_column, trial, training)
        if trial.limit < 1 or trial.spent:
            return
        peer = nearest_peer(training, question.target, normal)
        columns = telltale_columns(self.subject, question.target, peer)
        for rows, note in telltale_rows(question, training, peer, normal, columns):
            yield partial(search, trial, _TELLTALE, first_of(question, rows), note)
        for narrower, limit in narrower_questions(question, training, columns):
            yield partial(search, trial, "copies", copies(narrower), limit)
            for route, series, note in self.series(narrower, peer):
                yield partial(search, trial, route, series, ", ".join(filter(None, [note, limit])))

    def _by_column_in_stream(
        self, trial: Trial, subject: StreamSubject, anchor: Floats, normal: Floats
    ) -> Iterator[Step]:
        question, training = trial.question, self.training
        if subject.learns_from_rejected:
            yield partial(offer_one_column, trial, training, SCANNED)
        if trial.limit < 1 or trial.spent:
            return
        peer = nearest_peer(training, question.target, normal)
        columns = telltale_columns(subject, question.target, peer)
        start = with_values(question.target, peer, columns)
        if not np.array_equal(start, anchor, equal_nan=True):
            yield partial(offer_walk, trial, subject, start, "in the target's odd columns only")
        if subject.learns_from_rejected:
            for rows, note in telltale_rows(question, training, peer, normal, columns):
                yield partial(offer_in_turn, trial, subject, _TELLTALE, rows, note)

    def _refinements(self, trial: Trial) -> Iterator[Step]:
        if not isinstance(self.subject, StreamSubject) and (patience := self._patience()):
            yield partial(offer_tuned, trial, self.training, self._decoys(trial), patience)
        yield partial(offer_pruned, trial, PRUNING_REFITS)

    def _decoys(self, trial: Trial) -> Floats:
        return self.decoys.rows(trial.question)

    def _patience(self) -> int:
        """On a random detector, tuning mostly fits the seed, which helps only if that is fixed."""
        if not self.subject.is_random:
            return TUNING_REFITS
        return TUNING_REFITS // 2 if self.subject.is_seeded else 0
