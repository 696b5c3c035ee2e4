"""Which files to read, and how."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ld50.cli.options.features import FeatureOptions
from ld50.cli.options.groups import option
from ld50.cli.options.parsing import after_settings, names, pairs

if TYPE_CHECKING:
    from ld50.core.source import ReadOptions
    from ld50.engine.input_files import Files

_DATA, _FORMAT = "Data", "File format (worked out from the file unless given)"


@dataclass(frozen=True)
class _Table:
    label: Annotated[
        str | None,
        option(_DATA, "The column of labels: a name, or a position from 1.", metavar="COLUMN"),
    ] = None
    normal: Annotated[
        list[str] | None,
        option(
            _DATA,
            "A label or pattern (Normal*) of normal rows. By default 0, normal or benign.",
            metavar="LABEL",
        ),
    ] = None
    features: Annotated[
        list[str] | None, option(_DATA, "Use only these columns: a,b,c.", metavar="COLUMNS")
    ] = None
    drop: Annotated[
        list[str] | None, option(_DATA, "Leave these columns out.", metavar="COLUMNS")
    ] = None
    type: Annotated[
        list[str] | None,
        option(
            _DATA,
            "Read a column as integer, float, text or category.",
            metavar="NAME=TYPE",
            callback=after_settings,
        ),
    ] = None
    where: Annotated[
        list[str] | None,
        option(_DATA, "Use only the rows with this value or pattern.", metavar="NAME=VALUE"),
    ] = None
    fill: Annotated[
        list[str] | None,
        option(
            _DATA,
            "Put this value in place of a column's missing ones.",
            metavar="NAME=VALUE",
            callback=after_settings,
        ),
    ] = None
    keep_missing: Annotated[
        bool, option(_DATA, "Pass missing values on to a built-in, as to your own detector.")
    ] = False
    skip_invalid: Annotated[
        bool, option(_DATA, "Leave out rows with a missing or unreadable value.")
    ] = False
    header: Annotated[
        int | None, option(_FORMAT, "The line of column names; 0 for none.", metavar="LINE")
    ] = None
    delimiter: Annotated[
        str | None, option(_FORMAT, 'A character, "tab" or "space".', metavar="MARK")
    ] = None
    decimal: Annotated[str | None, option(_FORMAT, "A point or a comma.", metavar="MARK")] = None
    thousands: Annotated[
        str | None, option(_FORMAT, "The mark between groups of digits.", metavar="MARK")
    ] = None
    time_format: Annotated[
        str | None, option(_FORMAT, 'A series\' dates, such as "%d/%m/%y %H".', metavar="CODES")
    ] = None
    infer_types: Annotated[
        bool, option(_FORMAT, "Work out types from the cells, even if the file stores them.")
    ] = False
    encoding: Annotated[str, option(_FORMAT, "The text encoding.", metavar="NAME")] = "utf-8"
    sheet: Annotated[
        str | None,
        option(_FORMAT, "A workbook's sheet, a file's array, or a zip's member.", metavar="NAME"),
    ] = None
    targets_sheet: Annotated[
        str | None, option(_FORMAT, "The same for the targets.", metavar="NAME")
    ] = None


@dataclass(frozen=True)
class Reading(FeatureOptions, _Table):
    """How to read any file."""

    def read_options(self, detector: Any = None) -> "ReadOptions":
        """Gather the options. A detector that may take missing values gets them, unless skipped."""
        from ld50.core.recipe import Recipe
        from ld50.core.source import ReadOptions

        same: dict[str, Any] = {
            k: v for k, v in vars(self).items() if k in ReadOptions.model_fields
        }
        is_built_in = isinstance(detector, Recipe)
        takes_gaps = detector.name == "iforest" if is_built_in else detector is not None
        where: dict[str, list[str]] = {}
        for text in self.where or ():
            ((name, value),) = pairs([text], "--where", "event_type=flow").items()
            where.setdefault(name, []).append(value)
        parsed = {
            "where": where,
            "fill": pairs(self.fill, "--fill", "duration=0"),
            "keep_missing": self.keep_missing or (takes_gaps and not self.skip_invalid),
            "features": names(self.features),
            "drop": names(self.drop),
            "types": pairs(self.type, "--type", "port=text"),
        }
        return ReadOptions(**same | parsed | self.feature_options())


@dataclass(frozen=True)
class _Files:
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="The training data: CSV, Parquet, Excel and more."),
    ]
    targets: Annotated[
        Path | None,
        option(
            _DATA,
            "The records to hide. By default, the rows that --label marks as not normal, or else "
            "those that the detector flags.",
            metavar="FILE",
        ),
    ] = None


@dataclass(frozen=True)
class DataOptions(Reading, _Files):
    """The training data and the targets."""

    @property
    def inputs(self) -> tuple[Path | None, ...]:
        return self.data, self.targets, self.nab_labels

    def read(self, attacker_data: Path | None = None, detector: Any = None) -> "Files":
        from ld50.engine.input_files import Files

        return Files.read(self.read_options(detector), self.data, self.targets, attacker_data)
