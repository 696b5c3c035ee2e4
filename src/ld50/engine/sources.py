"""The files behind a report: noting them in it, and finding them again."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ld50.core.errors import InputError
from ld50.core.report import Report
from ld50.core.source import ReadOptions, Source

if TYPE_CHECKING:
    from ld50.data.files import FileTable


@dataclass(frozen=True)
class Files:
    data: "FileTable"
    targets: "FileTable | None" = None
    attacker_data: "FileTable | None" = None

    @classmethod
    def read(cls, options: ReadOptions, data: Any, targets: Any, attacker_data: Any) -> Self:
        from ld50.data.files import read_beside
        from ld50.data.reading import read_inputs

        table, others = read_inputs(data, targets, options)
        return cls(table, others, attacker_data and read_beside(attacker_data, table))

    @property
    def frames(self) -> dict[str, Any]:
        """As keywords of `audit`."""
        return {name: table and table.frame for name, table in vars(self).items()}

    def noted_in(self, report: Report) -> Report:
        read = {
            "source": self.data.source,
            "targets_source": self.targets and self.targets.source,
            "left_out": report.data.left_out | self.data.left_out,
        }
        sample = {"source": self.attacker_data and self.attacker_data.source}
        return report.model_copy(
            update={
                "data": report.data.model_copy(update=read),
                "knowledge": report.knowledge and report.knowledge.model_copy(update=sample),
            }
        )


def sources_of(report: Report) -> dict[str, Source | None]:
    """By the keyword of `audit` that each was given as."""
    return {
        "data": report.data.source,
        "targets": report.data.targets_source,
        "attacker_data": report.knowledge.source if report.knowledge else None,
    }


def gather(
    report: Report, given: dict[str, Any], beside: Path
) -> tuple[dict[str, Any], Files | None]:
    """The tables to audit again: those `given`, in memory or as paths, or else the report's own."""
    if given["data"] is not None and not _is_path(given["data"]):
        if any(map(_is_path, given.values())):
            raise InputError("Give all the tables as files, or all in memory.")
        return given, None
    paths = {
        name: source and _locate(source, name, beside) if given[name] is None else given[name]
        for name, source in sources_of(report).items()
    }
    if paths["data"] is None:
        raise InputError("The report was made from data in memory. Give that data (--data).")
    if not all(path is None or _is_path(path) for path in paths.values()):
        raise InputError("Give all the tables as files, or all in memory.")
    files = Files.read(_options(report), **paths)
    if report.data.features.container in ("array", "sparse"):
        return {n: f if f is None else np.asarray(f) for n, f in files.frames.items()}, files
    return files.frames, files


def _options(report: Report) -> ReadOptions:
    if report.data.source is not None:
        return report.data.source.options
    if report.data.features.container in ("array", "sparse"):
        return ReadOptions()
    names = tuple(str(column.name) for column in report.data.features.columns)
    return ReadOptions(
        features=names, label=None if (label := report.data.label) is None else str(label)
    )


def places_of(source: Source, beside: Path) -> tuple[Path, Path]:
    """A relative path starts from the working folder, or else from the report's."""
    return Path(source.path), beside / source.path


def _locate(source: Source, name: str, beside: Path) -> Path:
    for path in places_of(source, beside):
        if path.is_file():
            return path
    option = f"--{name.replace('_', '-')}"
    raise InputError(
        f"The report was made from {source.path}, which is not here. Give it with {option}."
    )


def _is_path(table: Any) -> bool:
    return isinstance(table, str | os.PathLike)
