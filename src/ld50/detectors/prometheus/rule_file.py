"""Read Prometheus rule files, plain or inside Kubernetes resources."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import yaml

from ld50.core.errors import InputError
from ld50.core.files import read_limited
from ld50.core.formatting import printable
from ld50.detectors.prometheus.promql import Node, milliseconds, parsed

SUFFIXES = (".yml", ".yaml", ".rules")
_MOST_BYTES = 2**24
_MOST_RULES = 100_000
# Thanos, Mimir and the operator add these to a group. They do not change when an alert fires.
_FOREIGN = ("partial_response_strategy", "source_tenants")


@dataclass(frozen=True, eq=False)
class Group:
    """A group of rules, which are evaluated in order."""

    name: str
    settings: dict[str, Any]
    """Its other fields, such as `interval`."""


@dataclass(frozen=True, eq=False)
class Rule:
    """An alert or a recording rule."""

    fields: dict[str, Any]
    """As in the file, less the annotations, which are only read by people."""
    group: Group
    place: str

    @property
    def is_alert(self) -> bool:
        return "alert" in self.fields

    @property
    def name(self) -> str:
        return str(self.fields["alert" if self.is_alert else "record"])

    @property
    def tree(self) -> Node:
        return parsed(self.fields["expr"])

    @property
    def labels(self) -> dict[str, str]:
        """The labels that it adds to its results."""
        return {**(self.group.settings.get("labels") or {}), **(self.fields.get("labels") or {})}

    def duration(self, field: str) -> int:
        """Give a field such as `for` in milliseconds."""
        try:
            return milliseconds(self.fields.get(field))
        except (ValueError, AttributeError):
            raise InputError(f"{field} is not a duration such as 5m.", place=self.place) from None


class _Fields(dict[str, Any]):
    """A mapping that knows its line."""

    line = 0


class _Loader(yaml.SafeLoader):
    """Reads numbers and words such as `on` as text, as Prometheus does."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [pair for pair in pairs if pair[0].endswith((":null", ":merge"))]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def fields(self, node: yaml.MappingNode) -> _Fields:
        keys = [key.value for key, _ in node.value if isinstance(key.value, str)]
        if len(set(keys)) < len(keys):
            twice = max(keys, key=keys.count)
            raise yaml.MarkedYAMLError(
                problem=f"{twice} is given twice", problem_mark=node.start_mark
            )
        fields = _Fields(self.construct_mapping(node, deep=True))  # type: ignore[arg-type]
        fields.line = node.start_mark.line + 1
        return fields


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.fields)


def rule_files(paths: Sequence[Path]) -> list[Path]:
    """List the files among the paths, and the rule files in those that are folders."""
    files = []
    for path in paths:
        inside = sorted(file for file in path.glob("*") if file.suffix.lower() in SUFFIXES)
        if path.is_dir() and not inside:
            raise InputError(f"{path} holds no .yml, .yaml or .rules file.")
        files += inside or [path]
    return files


def read_rules(files: Sequence[Path]) -> tuple[list[Rule], str]:
    """Read the rules of the files, in order, and give them with a digest of the files."""
    rules, digest = list[Rule](), hashlib.sha256()
    for path in files:
        digest.update(text := bytes(read_limited(path, _MOST_BYTES, "a rule file")))
        for group in _groups_in(_documents(str(path), text), str(path), set()):
            rules += _rules_of(group, str(path))
            if len(rules) > _MOST_RULES:
                raise InputError(f"{path} has more than the limit of {_MOST_RULES:,} rules.")
    if not rules:
        cause = f"{', '.join(map(str, files))} has no Prometheus rules."
        raise InputError(f"{cause} They stand under groups:, or in a PrometheusRule's spec.")
    return rules, digest.hexdigest()


def _documents(path: str, text: bytes | str) -> list[Any]:
    try:
        return list(yaml.load_all(text, _Loader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = printable(getattr(error, "problem", None) or str(error).splitlines()[0])
        is_template = isinstance(text, bytes) and (b"{{-" in text or b"{{ ." in text)
        raise InputError(
            f"this is not YAML that can be read ({problem}).",
            place=f"{path}, line {mark.line + 1}" if mark else path,
            mend="If it is a Helm chart's, render it with helm template." * is_template,
        ) from None


def _groups_in(found: Any, path: str, seen: set[int]) -> Iterator[Any]:
    """Find the groups: at the top, or in a PrometheusRule, a list of them or a ConfigMap."""
    if not isinstance(found, list | dict) or id(found) in seen:
        return
    seen.add(id(found))  # aliases can repeat a part without end
    if isinstance(found, list):
        for item in found:
            yield from _groups_in(item, path, seen)
    elif isinstance(groups := found.get("groups"), list):
        yield from groups
    elif found.get("kind") == "ConfigMap" and isinstance(found.get("data"), dict):
        for name, text in found["data"].items():
            if isinstance(text, str) and "groups:" in text:
                yield from _groups_in(_documents(f"{path}, {printable(name)}", text), path, set())
    else:
        yield from _groups_in(found.get("spec") or found.get("items"), path, seen)


def _rules_of(fields: Any, path: str) -> Iterator[Rule]:
    place = f"{path}, line {fields.line}" if isinstance(fields, _Fields) else path
    if not _has(fields, "name", str) or not isinstance(fields.get("rules") or [], list):
        raise InputError("a group needs a name and a list of rules.", place=place)
    group = Group(fields["name"], _plain(fields, place, ("name", "rules", *_FOREIGN)))
    for rule in fields.get("rules") or []:
        place = f"{path}, line {rule.line}" if isinstance(rule, _Fields) else place
        if _has(rule, "data", list):
            cause = "this is a Grafana-managed alert, which promtool cannot run."
            raise InputError(cause, place=place, mend="Write its query as a Prometheus rule.")
        if not _has(rule, "expr", str) or _has(rule, "alert", str) == _has(rule, "record", str):
            raise InputError("a rule needs expr, and either alert or record.", place=place)
        yield Rule(_plain(rule, place, ("annotations",)), group, place)


def _has(fields: Any, name: str, kind: type) -> bool:
    return isinstance(fields, dict) and isinstance(fields.get(name), kind)


def _plain(fields: dict[str, Any], place: str, without: Sequence[str]) -> dict[str, Any]:
    """Copy the fields that are set. Unknown ones stay, for promtool to refuse."""
    kept = {k: value for k, value in fields.items() if k not in without and value is not None}
    for name, value in kept.items():
        if name == "labels" and isinstance(value, dict):
            kept[name] = {label: "" if text is None else text for label, text in value.items()}
        values = kept[name].values() if _has(kept, "labels", dict) and name == "labels" else [value]
        if not all(isinstance(one, str) for one in values) or _has(kept, "labels", str):
            raise InputError(f"{printable(str(name))} does not have the right form.", place=place)
    return kept
