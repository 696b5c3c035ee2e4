"""The family of `OnlineCentroid`, under each of its rules."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ld50.core.arrays import Floats
from ld50.core.contract import Builder, Case, Family, Question
from ld50.core.errors import InputError
from ld50.core.recipe import Parameter, check_parameter_names
from ld50.core.records import Training
from ld50.detectors.centroid import CentroidSubject
from ld50.detectors.pipelines import stream_scaling
from ld50.estimators.online_centroid import OnlineCentroid
from ld50.estimators.steps import split
from ld50.families.centroid.case import CentroidCase
from ld50.families.centroid.frame import Frame
from ld50.families.centroid.scaling import Scalings

_CAUSES = {
    "infinite": "The dose grows exponentially with the distance, but the centre hardly adapts.",
    "nearest": "The dose grows with the window and the distance, and falls with the dimension.",
}


def build_centroid(
    given: Mapping[str, Parameter], features: Floats, false_alarms: float, seed: int
) -> tuple[Any, dict[str, Parameter]]:
    check_parameter_names("The centroid", given, OnlineCentroid().get_params())
    detector = OnlineCentroid().set_params(**given)
    picked: dict[str, Parameter] = {}
    if detector.radius is None and "radius" not in given:
        rate = given.get("false_alarms", false_alarms)
        probe = OnlineCentroid().set_params(**{**given, "false_alarms": rate})
        # A hair wider, so that the last digits of another fit flag the same rows.
        picked["radius"] = float(f"{probe.fit(features).radius_ * (1 + 1e-9):.10g}")
    if detector.rule == "random" and "random_state" not in given:
        picked["random_state"] = seed
    return detector.set_params(**picked), picked


class CentroidFamily(Family):
    name = "centroid"
    builders: ClassVar[Mapping[str, Builder]] = {"centroid": build_centroid}
    subject: CentroidSubject

    def __init__(self, detector: Any, training: Training, seed: int) -> None:
        self.subject, self._training = CentroidSubject(detector, training, seed), training
        clean = self.subject.clean
        if clean.window_.capacity > len(training):
            raise InputError(
                f"The window holds {clean.window:,} records, but the data has {len(training):,} "
                "rows. Give enough rows to fill it, or a smaller window."
            )
        self._frame = Frame(self.subject.data, clean.window_, clean.radius_)
        self._scalings = Scalings(self.subject, training)
        self.scaling = stream_scaling(detector, training)
        self.notes = tuple(self._notes())

    @classmethod
    def handles(cls, detector: Any, training: Training) -> bool:
        """Not subclasses, nor behind refitted steps: the proofs rest on this very update step."""
        return (
            type(split(detector)[1]) is OnlineCentroid
            and stream_scaling(detector, training) != "refitted"
        )

    def case(self, question: Question) -> Case:
        scaling = self._scalings.for_records(question.valid)
        return CentroidCase(self.subject, self._training, self._frame, scaling, question)

    def _notes(self) -> list[str]:
        rule = self.subject.clean.rule
        notes = [_CAUSES.get(rule, "The dose grows in step with the window and the distance.")]
        if not self.subject.traits.repeatable:
            notes.append("There is no proof, because ld50 does not know a step of the pipeline.")
        return notes
