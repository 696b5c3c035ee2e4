"""Other attackers to study beside the one who knows everything."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from ld50.cli.options.detector import DetectorOptions
from ld50.cli.options.groups import option

_STUDIES = "Studies"

AttackerData = Annotated[
    Path | None,
    option(_STUDIES, "The rows that an attacker without the data plans on.", metavar="FILE"),
]
Versus = Annotated[
    list[str] | None,
    option(
        _STUDIES,
        'Another detector, to compare and to try the poison on: "lof" or "lof n_neighbors=5".',
        metavar="DETECTOR",
    ),
]


@dataclass(frozen=True)
class StudyOptions:
    collusion: Annotated[
        bool, option(_STUDIES, "Look for one set of poison that hides many targets.")
    ] = False
    knowledge: Annotated[
        int,
        option(
            _STUDIES,
            "Rounds in which the attacker plans on one half of the data, against the other.",
            metavar="N",
            show_default=False,
        ),
    ] = 0
    attacker_data: AttackerData = None
    versus: Versus = None

    def inputs(self, audited: DetectorOptions) -> list[Path | None]:
        rivals = map(audited.rival, self.versus or ())
        return [self.attacker_data, *(path for rival in rivals for path in rival.inputs)]

    def keywords(self, audited: DetectorOptions) -> dict[str, Any]:
        """For `ld50.audit`, but for the attacker's data."""
        versus = {text: audited.rival(text).load() for text in self.versus or ()}
        return {"collusion": self.collusion, "knowledge": self.knowledge, "versus": versus}
