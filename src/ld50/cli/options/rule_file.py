"""Prometheus rules, given as the detector."""

from pathlib import Path
from typing import Any

from ld50.core.errors import InputError

_ENDINGS = (".yml", ".yaml", ".rules", "/")
_PARAMETERS = ("series", "alerts", "interval")


def is_rules(name: str) -> bool:
    """Tell the name of a rule file, or of a folder of them."""
    return name.lower().endswith(_ENDINGS)


def files_of_rules(name: str) -> list[Path]:
    """List what is in a folder of rules."""
    return sorted(Path(name).glob("*")) if is_rules(name) else []


def load_rules(name: str, parameters: dict[str, Any]) -> Any:
    """Read the rules. Several alerts are named with commas between them."""
    from ld50 import PrometheusRules
    from ld50.core.recipe import check_parameter_names

    check_parameter_names("A rule file", parameters, _PARAMETERS)
    if not all(isinstance(value, str) for value in parameters.values()):
        raise InputError("Give each -p of a rule file as text, such as interval=1m or alerts=A,B.")
    if "alerts" in parameters:
        parameters = parameters | {"alerts": [a.strip() for a in parameters["alerts"].split(",")]}
    return PrometheusRules(name, **parameters)
