"""Stream detectors behind scikit-learn steps that learn, and that were not declared frozen.

A `Pipeline` has no `partial_fit`. Its owner either keeps the steps as they are, and says so with
`FrozenEstimator`, or fits them again on all the records that have arrived.
"""

import numpy as np

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import Question
from ld50.core.records import Records, Training
from ld50.detectors.asking import Trained
from ld50.detectors.inductive import InductiveSubject
from ld50.detectors.online import OnlineSubject
from ld50.detectors.running import reader_for
from ld50.detectors.traffic import Traffic
from ld50.estimators.steps import split

FREEZE = (
    "The preprocessing was not declared frozen, so it is fitted again on the data and all that "
    "arrives. If you fit it only once, wrap it in FrozenEstimator, or give --frozen."
)


class RefittedCentroid(InductiveSubject):
    """Calls the whole pipeline's `fit` on the data and the stream, which passes no gate."""

    def hides_on(self, variant: int, question: Question, poison: Records) -> bool:
        return super().hides_on(variant, question, self._arrived(question, poison))

    def margin(self, question: Question, poison: Records) -> float | None:
        return super().margin(question, self._arrived(question, poison))

    def false_alarms(self, question: Question | None = None, poison: Records | None = None) -> Mask:
        arrived = self._arrived(question, poison) if question and poison else None
        return super().false_alarms(question, arrived)

    def _arrived(self, question: Question, poison: Records) -> Records:
        if question.threat.share == 1 or not poison:
            return poison
        return Records.of(poison.schema, _stream(self.training, question, poison, self.seed))


class RefittedStream(OnlineSubject):
    """Fits the steps on the data and the stream, and then runs the detector through both.

    Walks are planned behind the clean steps, where a record costs no refit, and a slight change of
    scale can spoil one. So poison that works behind the clean steps counts too.
    """

    question_asked = (
        f"{OnlineSubject.question_asked} Poison counts if it works with the preprocessing refitted "
        "or as it was before the refit."
    )

    def _after(self, question: Question, poison: Records, variant: int = 0) -> Trained:
        kept = super()._after(question, poison, variant)
        if not (poison and kept.flags(question.target[None])[0]):
            return kept
        training, steps = self.training, split(self.detector)[0]
        stream = _stream(training, question, poison, self.seed_of(variant))
        everything = Training(training.schema, np.vstack([training.rows, stream]))
        running = self.start_behind(reader_for(steps, everything, self.seed), variant)
        for row in stream:
            running.learn(row)
        return running


def _stream(training: Training, question: Question, poison: Records, seed: int) -> Floats:
    """The poison, with the benign records that arrive among it."""
    traffic = Traffic(training.rows, question.threat.share, seed)
    return np.vstack([*traffic.mixed(poison.expanded())])
