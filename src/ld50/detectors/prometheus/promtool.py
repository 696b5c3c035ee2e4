"""Run Prometheus' promtool on rules and series, and read the answers to queries.

`promtool test rules` evaluates rules offline, and prints what a query gave only if a test expected
something else. So each query is a test that expects nothing.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ld50.core.arrays import Floats
from ld50.core.errors import InputError
from ld50.core.formatting import printable, sentence
from ld50.core.scratch import private_folder

CANDIDATE, QUERY, TIME = "ld50_candidate", "ld50_query", "ld50_time"
"""The labels of an answer: which copy of the series it is for, which query, and which second."""
MOST_SAMPLES = 10_000
"""promtool lets a query hold no more at once."""

_ANSWER = re.compile(
    rf'\{{(?:{CANDIDATE}="(\d+)", )?{QUERY}="(\d+)", {TIME}="([\d.]+)"\}} ([^,\s]+)'
)
_EXPECTED = re.compile(r'\s*(FAILED:|exp: nil|got: .*|expr: "(\\.|[^"\\])*+", time: \w+,)?\s*')
_LOG = re.compile(r"(ts|time|level)=")


def promtool_version() -> str:
    """Ask promtool for its version."""
    done = _run(["--version"])
    if not (found := re.search(rb"version (\S+)", done.stdout + done.stderr)):
        raise InputError(
            f"promtool --version ended with exit code {done.returncode}, and gave none."
        )
    return printable(found[1].decode(errors="replace"))


def written_values(values: Floats) -> str:
    """Write samples as a test's values. A gap begins as in Prometheus, by marking the series stale.

    >>> written_values(np.array([np.nan, 0.1, np.nan, np.nan, 1e300]))
    '_ 0.1 stale _ 1e+300'
    """
    words, missing = list(map(repr, values.tolist())), np.isnan(values)
    for at in np.flatnonzero(missing):
        words[at] = "stale" if at and not missing[at - 1] else "_"
    return " ".join(words)


def run_tests(
    groups: Sequence[dict[str, Any]], tests: Sequence[dict[str, Any]], interval_ms: int, place: str
) -> Iterator[tuple[int, int | None, int, float]]:
    """Run tests in one call. Gives each answer's query, candidate if any, milliseconds and value.

    Results without the labels `QUERY` and `TIME` are dropped. `place` names the rules in a message.
    """
    # One query always has an answer, so that silence cannot pass for "nothing fired".
    tests = [{**t, "promql_expr_test": [*t["promql_expr_test"], {"expr": "1"}]} for t in tests]
    plan = {"rule_files": ["rules.yml"], "evaluation_interval": f"{interval_ms}ms", "tests": tests}
    plan["group_eval_order"] = [group["name"] for group in groups]
    # promtool keeps a database among its temporary files, so those go here too.
    with private_folder("ld50-") as folder:
        for name, content in (("rules.yml", {"groups": groups}), ("test.yml", plan)):
            with (folder / name).open("wb") as file:
                dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
                yaml.dump(content, file, dumper, encoding="utf-8", width=2**30, sort_keys=False)
        done = _run(["test", "rules", "test.yml"], folder)
    lines = done.stderr.decode(errors="replace").split("\n")
    faults = [line for line in lines if not _EXPECTED.fullmatch(line) and not _LOG.match(line)]
    answers = [line for line in lines if line.lstrip().startswith("got: ")]
    if (
        faults
        or done.returncode != 1
        or sum(line.endswith("got: {} 1E+00") for line in answers) != len(tests)
    ):
        raise InputError(_cause(faults, done.returncode), place=place)
    for copy, query, second, value in _ANSWER.findall("\n".join(answers)):
        yield int(query), int(copy) if copy else None, round(1000 * float(second)), float(value)


def _run(arguments: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[bytes]:
    if (path := shutil.which("promtool")) is None:
        raise InputError(
            "Prometheus rules need promtool, which is not on the PATH. Unpack it from a release at "
            "https://prometheus.io/download/, or install it with apt install promtool or brew "
            "install prometheus."
        )
    # Its runs are short, so it may use more memory to collect garbage less often.
    environment = {"GOGC": "400"} | os.environ
    environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder)) if folder else {}
    command = [str(Path(path).absolute()), *arguments]
    try:
        return subprocess.run(command, cwd=folder, env=environment, input=b"", capture_output=True)
    except OSError as error:
        raise InputError(f"promtool cannot be started: {error.strerror}.") from None


def _cause(faults: list[str], code: int) -> str:
    """Word promtool's complaint, without the places in files that the user never saw."""
    if not faults:
        return f"promtool ended with exit code {code}, and gave no answer."
    said = " ".join(" ".join(faults[: 1 + faults[0].endswith(":")]).split())
    said = re.sub(
        r'^expr: "(\\.|[^"\\])*+", |rules\.yml: |\b\d+:\d+: |line \d+: |time: \S+ ', "", said
    )
    if "too many samples" in said:
        rule = re.match(r"rule: (.*?), ", said)
        return (
            f"promtool lets a query hold {MOST_SAMPLES:,} samples, and "
            f"{printable(rule[1]) if rule else 'a rule'} needs more. Export the series with a "
            "longer step."
        )
    return sentence(f"promtool cannot run these rules: {printable(said):.400}")
