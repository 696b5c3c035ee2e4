"""Which detector: a built-in by name, or the user's own from a Python file."""

import ast
import re
import runpy
import sys
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from ld50.cli.options.groups import option
from ld50.cli.options.parsing import after_settings, pairs
from ld50.core.errors import InputError, first_line

_SECTION = "Detector"
_WORDS = {"true": True, "false": False, "none": None, "null": None}

Parameters = Annotated[
    list[str] | None,
    option(
        _SECTION,
        "A parameter of the detector, or a keyword for your function.",
        "--param",
        "-p",
        metavar="NAME=VALUE",
        callback=after_settings,
    ),
]


@dataclass(frozen=True)
class DetectorOptions:
    detector: Annotated[
        str,
        option(
            _SECTION,
            "dbscan, centroid or another built-in; or file.py:function, which returns yours.",
            "--detector",
            "-d",
            metavar="NAME",
        ),
    ] = "dbscan"
    param: Parameters = None
    scale: Annotated[
        Literal["none", "minmax", "standard", "robust"],
        option(
            _SECTION, "The scaler before a built-in: minmax, standard or robust.", metavar="HOW"
        ),
    ] = "none"
    frozen: Annotated[
        bool, option(_SECTION, "The scaler is fitted once, not again on the poisoned data.")
    ] = False
    false_alarms: Annotated[
        float | None,
        option(
            _SECTION,
            "Pick a built-in's missing parameters for this share of false alarms.  [default: 0.02]",
            metavar="SHARE",
        ),
    ] = None

    @property
    def inputs(self) -> tuple[Path | None, ...]:
        return (_source_file(self.detector),)

    def rival(self, text: str) -> "DetectorOptions":
        """From "name key=value ...". A built-in gets this detector's scaler and false alarms."""
        name, *parameters = re.split(r"\s+(?=\w+=)", text.strip())
        if _source_file(name) is not None:
            return DetectorOptions(name, parameters)
        return replace(self, detector=name, param=parameters)

    def load(self) -> Any:
        """A `Recipe` for a built-in, and otherwise the user's own object."""
        if _source_file(self.detector) is None:
            from ld50.core.recipe import Recipe

            given: dict[str, Any] = {"scale": self.scale, "frozen": self.frozen}
            if self.false_alarms is not None:
                given["false_alarms"] = self.false_alarms
            return Recipe(
                name=self.detector, parameters=_parameters(self.param, plain=True), **given
            )
        if self.scale != "none" or self.frozen or self.false_alarms is not None:
            raise InputError(
                "--scale, --frozen and --false-alarms are for built-in detectors. "
                f"Put the scaler and the threshold into {self.detector}."
            )
        return _from_file(self.detector, _parameters(self.param, plain=False))


def _source_file(detector: str) -> Path | None:
    file = detector if detector.endswith(".py") else detector.rpartition(":")[0]
    return Path(file) if file else None


def _parameters(texts: list[str] | None, plain: bool) -> dict[str, Any]:
    parameters = {}
    for name, text in pairs(texts, "-p", "eps=0.4").items():
        try:
            value = _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            value = text
        if plain and not isinstance(value, int | float | str | None):
            raise InputError(
                f"-p {name}={text}: give one number, with a point for decimals, or a word."
            )
        parameters[name] = value
    return parameters


def _from_file(detector: str, keywords: dict[str, Any]) -> Any:
    file, _, name = detector.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(
            f'-d {detector}: name a Python file and its function, as in "my.py:build".'
        )
    if not Path(file).is_file():
        raise InputError(f"-d {detector}: there is no file {file}.")
    sys.path.insert(0, str(Path(file).resolve().parent))  # as when Python runs the file
    try:
        found = runpy.run_path(file, run_name=Path(file).stem).get(name)
        made = found(**keywords) if callable(found) else found
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == file]
        raise InputError(f"{file}{''.join(lines[-1:])}: {first_line(error)}") from None
    if found is None:
        raise InputError(f'{file} defines no "{name}".')
    if made is None:
        raise InputError(f"{detector} returned None. Make it return the detector.")
    if keywords and not callable(found):
        raise InputError(f"{detector} is not a function, so it takes no -p.")
    return made
