"""The library's keywords and the command's flags are the same options."""

import ast
import inspect
import pickle
import re
from pathlib import Path

import pytest
from pydantic import Field

import ld50
from ld50.cli.app import COMMANDS
from ld50.cli.options.from_fields import flags_of
from ld50.cli.options.groups import group_of
from ld50.cli.options.parsing import as_flag
from ld50.core.base_models import Settings
from ld50.core.source import HttpOptions, SeriesOptions
from ld50.papers.dbscan import reproduce_dbscan

# A field within an option's value is a detail, never an option.
FIELD = re.compile(r"\{(\w+)(?::(?:[^{}]|\{[^}]*\})*)?")
PARAMETERS = [p for command in COMMANDS for p in group_of(command).parameters]


def mends(tree):
    """Each text that a module gives as a mend, directly or through a variable of that name."""
    for node in ast.walk(tree):
        assigned = isinstance(node, ast.Assign | ast.AugAssign) and re.match(
            r"mend \+?=", ast.unparse(node)
        )
        if assigned or (isinstance(node, ast.keyword) and node.arg == "mend"):
            yield from (n.value for n in ast.walk(node.value) if isinstance(n, ast.Constant))


def options_in_mends(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    calls = [node.keywords for node in ast.walk(tree) if isinstance(node, ast.Call)]
    details = {k.arg for keywords in calls if "mend" in [k.arg for k in keywords] for k in keywords}
    texts = (str(text).replace("{{", "") for text in mends(tree))
    return {field for text in texts for field in FIELD.findall(text)} - details


def test_every_option_in_a_mend_is_a_keyword_and_a_flag():
    named = set().union(*map(options_in_mends, Path(ld50.__file__).parent.rglob("*.py")))
    takers = (
        ld50.audit,
        ld50.backtest,
        ld50.harden,
        ld50.scan,
        ld50.verify,
        ld50.gate,
        reproduce_dbscan,
    )
    keywords = {name for function in takers for name in inspect.signature(function).parameters}
    for options in (
        ld50.ReadOptions,
        ld50.Threat,
        ld50.Recipe,
        ld50.Schedule,
        SeriesOptions,
        HttpOptions,
    ):
        keywords |= set(options.model_fields)
    assert {"cluster", "share", "scheduler"} <= named <= keywords
    assert {as_flag(name, "") for name in named} <= {as_flag(p.name, "") for p in PARAMETERS}


def test_every_flag_has_help():
    assert [p.name for p in PARAMETERS if not p.annotation.__metadata__[0].help] == []


def test_a_field_is_all_that_a_flag_needs():
    class Kiln(Settings):
        top_heat: int = Field(default=900, le=1300)
        """In degrees."""

    group = flags_of(Kiln, "Firing")
    assert group.parameters[0].annotation.__metadata__[0].help == "In degrees.  [default: 900]"
    assert (group.build({}), group.build({"top_heat": 0})) == (Kiln(), Kiln(top_heat=0))
    with pytest.raises(ld50.InputError, match=r"equal to 1300\. Change --top-heat\."):
        group.build({"top_heat": 2000})


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        ("audit train.csv --period 1", "--period"),
        ("audit train.csv --type x=colour", "--type"),
        ("audit train.csv --workers 2 --scheduler here", "--scheduler or --workers"),
        ("audit train.csv --share 0.00001", "--share 0.0001"),
        ("harden train.csv --lost-recall 5", "--lost-recall"),
        ("scan train.csv --trusted train.csv --alarm-rate 5", "--alarm-rate"),
        ("scan train.csv --trusted train.csv --false-alarms 5", "--false-alarms"),
    ],
)
def test_a_bad_value_is_named_by_its_flag(ld50, arguments, flag):
    result = ld50(*arguments.split())
    assert result.code == 2
    assert result.err.endswith(f" {flag}.\n")


def test_an_error_keeps_its_fields_on_the_way_from_a_worker():
    error = ld50.InputError("It is empty.", place="a.xlsx", mend="Try {sheet:{last}}.", last=2)
    assert (
        pickle.loads(pickle.dumps(error)).worded(as_flag) == "a.xlsx: It is empty. Try --sheet 2."
    )
