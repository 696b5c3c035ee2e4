"""What the attacker wants and may send, and which targets are audited."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from ld50.cli.options.groups import option
from ld50.cli.options.parsing import after_settings, names, pairs
from ld50.core.errors import InputError

if TYPE_CHECKING:
    from ld50.core.threat import Threat

_THREAT, _SEARCH = "Threat (by default, any value of each column's type)", "Search"

MaxRefits = Annotated[
    int | None, option(_SEARCH, "Stop a target's search after N refits.", metavar="N")
]
MaxSeconds = Annotated[
    float | None,
    option(_SEARCH, "Or after N seconds. A search so stopped is incomplete.", metavar="N"),
]


@dataclass(frozen=True)
class ThreatOptions:
    in_range: Annotated[
        bool, option(_THREAT, "Poison stays within each column's range in the training data.")
    ] = False
    range: Annotated[
        list[str] | None,
        option(
            _THREAT,
            "Limits for a column. Leave a side empty for none.",
            metavar="NAME=LOW:HIGH",
            callback=after_settings,
        ),
    ] = None
    integers: Annotated[
        list[str] | None, option(_THREAT, "These take whole numbers only.", metavar="COLUMNS")
    ] = None
    fixed: Annotated[
        list[str] | None, option(_THREAT, "These keep the target's own value.", metavar="COLUMNS")
    ] = None
    duplicates: Annotated[bool, option(_THREAT, "No poison record may repeat another record.")] = (
        True
    )
    share: Annotated[
        float, option(_THREAT, "The attacker's share of a stream.", "--share", metavar="SHARE")
    ] = 1.0
    budget: Annotated[
        int | None,
        option(
            _THREAT,
            "The most records to try.  [default: 100,000 planned, 256 by refit]",
            metavar="N",
        ),
    ] = None

    def threat(self) -> "Threat":
        from ld50.core.threat import Threat

        ranges = pairs(self.range, "--range", "port=0:65535")
        return Threat(
            in_range=self.in_range,
            ranges={name: _limits(name, text) for name, text in ranges.items()},
            integers=names(self.integers),
            fixed=names(self.fixed),
            duplicates=self.duplicates,
            share=self.share,
            budget=self.budget,
        )


@dataclass(frozen=True)
class SearchOptions:
    """Each field is a keyword of `ld50.audit`."""

    goal: Annotated[
        Literal["unflagged", "join"],
        option(
            _SEARCH,
            "unflagged, or for a clusterer join: reach a clean cluster.",
            "--goal",
            metavar="GOAL",
        ),
    ] = "unflagged"
    cluster: Annotated[
        int | None, option(_SEARCH, "The cluster to join. By default any.", metavar="N")
    ] = None
    max_targets: Annotated[
        str | None,
        option(
            _SEARCH,
            'How many flagged candidates to audit, or "all".  [default: 50; with a gate, all]',
            metavar="N",
        ),
    ] = None
    compare: Annotated[bool, option(_SEARCH, "Skip the other goal, and the in-range threat.")] = (
        True
    )
    max_refits: MaxRefits = None
    max_seconds: MaxSeconds = None
    seed: Annotated[int, option(_SEARCH, "The same seed gives the same report.", metavar="N")] = 0

    def keywords(self) -> dict[str, Any]:
        most = "50" if self.max_targets is None else self.max_targets
        if most != "all" and not (most.isdecimal() and int(most)):
            raise InputError(f'--max-targets is a whole number from 1, or "all", not "{most}".')
        return vars(self) | {"max_targets": None if most == "all" else int(most)}


def _limits(name: str, text: str) -> tuple[float | None, float | None]:
    """From LOW:HIGH, or from a settings file's [LOW, HIGH]."""
    sides = text.strip("[]").split("," if text.startswith("[") else ":")
    try:
        low, high = (float(side) if side.strip() else None for side in sides)
    except ValueError:
        raise InputError(
            f'--range {name}={text}: give two limits, as in "0:65535" or "0:".'
        ) from None
    return low, high
