"""Which detector: a built-in by name, or the user's own from a Python file, a model or commands."""

import ast
import re
from dataclasses import dataclass
from functools import partial
from inspect import isfunction, signature
from pathlib import Path
from typing import Annotated, Any

from ld50.cli.options.groups import option
from ld50.cli.options.library import DETECTOR, STUDIES, RecipeFlags
from ld50.cli.options.parsing import after_settings, pairs
from ld50.cli.options.program import ProgramOptions
from ld50.cli.options.python_file import defined_in_file, errors_by_line
from ld50.cli.options.rule_file import files_of_rules, is_rules, load_rules
from ld50.cli.options.saved_model import is_saved_model, load_saved
from ld50.core.errors import InputError

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_NO_PROGRAM = ProgramOptions()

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
        str | None,
        option(
            DETECTOR,
            "dbscan, centroid or another built-in; file.py:function, which returns yours; a saved "
            ".joblib or .skops file that you trust; or Prometheus' rules.yml.  [default: dbscan]",
            "--detector",
            "-d",
            metavar="NAME",
        ),
    ] = None
    param: Parameters = None
    built_in: RecipeFlags
    program: ProgramOptions = _NO_PROGRAM

    @property
    def source_file(self) -> Path | None:
        """The Python file, saved model or rule file that holds the detector, if one does."""
        name = self.detector or ""
        is_file = name.endswith(".py") or is_saved_model(name) or is_rules(name)
        file = name if is_file else name.rpartition(":")[0]
        return Path(file) if file else None

    @property
    def inputs(self) -> list[Path | None]:
        """The files that no output may overwrite."""
        return [self.source_file, *self.program.files, *files_of_rules(self.detector or "")]

    def rivals(self, texts: list[str] | None) -> dict[str, "DetectorOptions"]:
        """Parse each "name key=value ...". Each gets this one's scaler and false alarms, if any."""
        rivals: dict[str, DetectorOptions] = {}
        for text in texts or ():
            name, *parameters = split_rival(text)
            rivals[text] = _Rival(detector=name, param=parameters, built_in=self.built_in)
        return rivals

    def load(self) -> Any:
        """Give a `Recipe` for a built-in, and otherwise the user's own object."""
        from ld50 import Recipe

        if self.source_file is None and not self.program:
            name = "dbscan" if self.detector is None else self.detector
            parameters = _parameters(self.param, plain=True)
            return Recipe(**dict(self.built_in, name=name, parameters=parameters))
        return self._own(_parameters(self.param, plain=False))

    def _own(self, parameters: dict[str, Any]) -> Any:
        """Give a detector that is not a built-in. Refuse the options that it cannot use."""
        recipe = self.built_in
        rate = recipe.false_alarms if "false_alarms" in recipe.model_fields_set else None
        if self.program and self.detector is not None:
            raise InputError("Give either -d or a program's commands, not both.")
        if recipe.scale != "none" or recipe.frozen:
            raise InputError(
                "--scale and --frozen are for built-in detectors. "
                f"Put the scaler into {self.detector or 'the program'}."
            )
        if self.program:
            return self.program.program(parameters, rate)
        model = self._read(parameters)
        if rate is None:
            return model
        if (ruled := _with_rule(model, rate)) is model:
            raise InputError(
                "--false-alarms is for built-in detectors, and for models with a score and no "
                f"rule. Put the threshold into {self.detector}."
            )
        return ruled

    def _read(self, parameters: dict[str, Any]) -> Any:
        name = self.detector or ""
        if is_saved_model(name):
            return load_saved(Path(name), parameters)
        return (load_rules if is_rules(name) else _from_file)(name, parameters)


class _Rival(DetectorOptions):
    """A detector of --versus. It takes those of the audited one's options that it can use."""

    def _own(self, parameters: dict[str, Any]) -> Any:
        return _with_rule(self._read(parameters), self.built_in.false_alarms)


def split_rival(text: str) -> list[str]:
    """Split "name key=value ..." into the name and each pair."""
    return re.split(r"\s+(?=\w+=)", text.strip())


def _with_rule(model: Any, false_alarms: float) -> Any:
    """Put a last step that has only a score inside `Thresholded`. Leave any other as it is."""
    from sklearn.pipeline import make_pipeline

    from ld50.estimators.steps import split
    from ld50.estimators.thresholded import Thresholded, has_score_only

    if not has_score_only(model):
        return model
    steps, last = split(model)
    ruled = Thresholded(last, false_alarms)
    return ruled if steps is None else make_pipeline(*steps, ruled)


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


def _takes_series(function: Any, keywords: dict[str, Any]) -> bool:
    """Say whether a function is itself the detector: its first parameter is named for a series."""
    first = next(iter(signature(function).parameters), None)
    return first == "series" and first not in keywords


def _from_file(detector: str, keywords: dict[str, Any]) -> Any:
    """Run the file of "file.py:name", and give that object or what calling it returns."""
    found = defined_in_file("-d", detector)
    if isfunction(found) and _takes_series(found, keywords):
        return partial(found, **keywords)
    # A torch module can be called too, but is itself the model.
    builds = callable(found) and (isinstance(found, type) or not hasattr(found, "forward"))
    with errors_by_line(detector.rpartition(":")[0]):
        made = found(**keywords) if builds else found
    if made is None:
        raise InputError(f"{detector} returned None. Make it return the detector.")
    if keywords and not builds:
        raise InputError(f"{detector} is not a function, so it takes no -p.")
    return made
