"""Which detector: a built-in by name, or the user's own from a Python file."""

import ast
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from ld50.cli.options.groups import option
from ld50.cli.options.library import DETECTOR, STUDIES, RecipeFlags
from ld50.cli.options.parsing import after_settings, pairs
from ld50.cli.options.python_file import defined_in_file, errors_by_line
from ld50.core.errors import InputError

_WORDS = {"true": True, "false": False, "none": None, "null": None}

Parameters = Annotated[
    list[str] | None,
    option(
        DETECTOR,
        "A parameter of the detector, or a keyword for your function.",
        "--param",
        "-p",
        metavar="NAME=VALUE",
        callback=after_settings,
    ),
]
Versus = Annotated[
    list[str] | None,
    option(
        STUDIES,
        'Another detector, to compare and to try the poison on: "lof" or "lof n_neighbors=5".',
        metavar="DETECTOR",
    ),
]


@dataclass(frozen=True, kw_only=True)
class DetectorOptions:
    """A detector as it was typed."""

    detector: Annotated[
        str,
        option(
            DETECTOR,
            "dbscan, centroid or another built-in; or file.py:function, which returns yours.",
            "--detector",
            "-d",
            metavar="NAME",
        ),
    ] = "dbscan"
    param: Parameters = None
    built_in: RecipeFlags

    @property
    def source_file(self) -> Path | None:
        """The Python file that holds the detector, unless it is a built-in."""
        file = self.detector if self.detector.endswith(".py") else self.detector.rpartition(":")[0]
        return Path(file) if file else None

    def rivals(self, texts: list[str] | None) -> dict[str, "DetectorOptions"]:
        """Parse each "name key=value ...". A built-in gets this one's scaler and false alarms."""
        from ld50 import Recipe

        rivals = {}
        for text in texts or ():
            name, *parameters = re.split(r"\s+(?=\w+=)", text.strip())
            rival = replace(self, detector=name, param=parameters)
            rivals[text] = replace(rival, built_in=Recipe(name="")) if rival.source_file else rival
        return rivals

    def load(self) -> Any:
        """Give a `Recipe` for a built-in, and otherwise the user's own object."""
        from ld50 import Recipe

        recipe = self.built_in
        if self.source_file is None:
            parameters = _parameters(self.param, plain=True)
            return Recipe(**dict(recipe, name=self.detector, parameters=parameters))
        if recipe.scale != "none" or recipe.frozen or "false_alarms" in recipe.model_fields_set:
            raise InputError(
                "--scale, --frozen and --false-alarms are for built-in detectors. "
                f"Put the scaler and the threshold into {self.detector}."
            )
        return _from_file(self.detector, _parameters(self.param, plain=False))


def _parameters(texts: list[str] | None, plain: bool) -> dict[str, Any]:
    """Parse each -p as a Python literal or a word. `plain` refuses lists and the like."""
    parameters = {}
    for name, text in pairs("-p", "eps=0.4", texts).items():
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
    """Run the file of "file.py:name", and give that object or what calling it returns."""
    found = defined_in_file("-d", detector)
    with errors_by_line(detector.rpartition(":")[0]):
        made = found(**keywords) if callable(found) else found
    if made is None:
        raise InputError(f"{detector} returned None. Make it return the detector.")
    if keywords and not callable(found):
        raise InputError(f"{detector} is not a function, so it takes no -p.")
    return made
