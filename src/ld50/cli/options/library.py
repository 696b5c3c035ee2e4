"""The library's options classes as types for a command's parameters.

Each is imported only when its flags are needed, so that `ld50 --help` does not wait for pydantic.
"""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from ld50.cli.options import parsing
from ld50.cli.options.from_fields import Flag, flags_of
from ld50.cli.options.groups import Group
from ld50.cli.options.python_file import validity_function

if TYPE_CHECKING:
    from ld50.core.options import AuditOptions, HardenOptions, RunOptions, ScanOptions
    from ld50.core.recipe import Recipe
    from ld50.core.source import HttpOptions, ReadOptions, SeriesOptions
    from ld50.core.threat import Threat
    from ld50.core.time_options import BacktestOptions

DATA, DETECTOR, SCAN, SEARCH, STUDIES = "Data", "Detector", "Scan", "Search", "Studies"
SERIES = "Time series (any of these implies --series)"
HTTP = "HTTP requests (any of these implies --http)"
OVER_TIME = "Over time (--time then names the column of times, and implies no series)"
RUNNING = "Running (none of these changes a finished result)"
_COLUMNS = Flag("COLUMNS", parsing.names, note="[a,b,c]")
_HIDE = Flag(section=DATA, note="[default: 0.9]")


def _table() -> Group:
    from ld50.core.source import ReadOptions

    in_format = partial(Flag, section="File format (worked out from the file unless given)")
    return flags_of(
        ReadOptions,
        DATA,
        {"keep_times": False} | dict.fromkeys(["time", "source", "series", "http"]),
        label=Flag("COLUMN"),
        groups=Flag("COLUMN"),
        features=_COLUMNS,
        drop=_COLUMNS,
        types=Flag("NAME=TYPE", partial(parsing.pairs, "--type", "port=text"), merges=True),
        where=Flag("NAME=VALUE", parsing.conditions),
        fill=Flag("NAME=VALUE", partial(parsing.pairs, "--fill", "duration=0"), merges=True),
        infer_types=in_format(),
        time_format=in_format("CODES"),
        header=in_format("LINE"),
        **dict.fromkeys(["delimiter", "decimal", "thousands"], in_format("MARK")),
        **dict.fromkeys(["encoding", "sheet", "targets_sheet"], in_format("NAME")),
    )


def _series() -> Group:
    from ld50.core.source import SeriesOptions

    return flags_of(
        SeriesOptions,
        SERIES,
        time=Flag("COLUMN"),
        periods=Flag("N"),
        labels=Flag("FILE", str),
        time_zone=Flag("ZONE"),
        value_unit=Flag("UNIT"),
    )


def _http() -> Group:
    from ld50.core.source import HttpOptions

    return flags_of(HttpOptions, HTTP)


def _recipe() -> Group:
    from ld50.core.recipe import Recipe

    return flags_of(Recipe, DETECTOR, {"name": "", "parameters": {}}, scale=Flag("HOW"))


def _threat() -> Group:
    from ld50.core.threat import Threat

    return flags_of(
        Threat,
        "Threat (by default, any value of each column's type)",
        ranges=Flag("NAME=LOW:HIGH", parsing.ranges, merges=True),
        integers=_COLUMNS,
        fixed=_COLUMNS,
        max_change=Flag("AMOUNT"),
        valid=Flag("FILE.py:FUNCTION", validity_function),
    )


def _audit() -> Group:
    from ld50.core.options import AuditOptions

    note = f'[a number or "all"; default: {AuditOptions().max_targets}; with a gate, all]'
    return flags_of(
        AuditOptions,
        SEARCH,
        max_targets=Flag("N", lambda text: None if text == "all" else text, note=note),
        max_seconds=Flag("N"),
        goal=Flag("GOAL"),
        unit=Flag("UNIT", section=OVER_TIME),
        hide=_HIDE,
        **dict.fromkeys(["knowledge", "collusion"], Flag(section=STUDIES)),
    )


def _harden() -> Group:
    from ld50.core.options import HardenOptions

    limit = Flag(section="Limits for the best option")
    return flags_of(
        HardenOptions,
        SEARCH,
        extra_false_alarms=limit,
        lost_recall=limit,
        must_learn=limit,
        unit=Flag("UNIT", section=OVER_TIME),
        max_seconds=Flag("N"),
        hide=_HIDE,
    )


def _scan() -> Group:
    from ld50.core.options import ScanOptions

    # --false-alarms is the detector's.
    return flags_of(ScanOptions, SCAN, false_alarms=Flag(name="alarm_rate"), retrain=Flag("HOW"))


def _backtest() -> Group:
    from ld50.core.time_options import BacktestOptions

    return flags_of(BacktestOptions, DETECTOR)


def _run() -> Group:
    from ld50.core.options import RunOptions

    return flags_of(
        RunOptions,
        RUNNING,
        scheduler=Flag("ADDRESS"),
        time_limit=Flag("SECONDS"),
        journal=Flag("FOLDER", note="[default: ~/.local/state/ld50]"),
    )


TableFlags = Annotated["ReadOptions", _table]
SeriesFlags = Annotated["SeriesOptions", _series]
HttpFlags = Annotated["HttpOptions", _http]
RecipeFlags = Annotated["Recipe", _recipe]
ThreatFlags = Annotated["Threat", _threat]
AuditFlags = Annotated["AuditOptions", _audit]
HardenFlags = Annotated["HardenOptions", _harden]
ScanFlags = Annotated["ScanOptions", _scan]
BacktestFlags = Annotated["BacktestOptions", _backtest]
RunFlags = Annotated["RunOptions", _run]
