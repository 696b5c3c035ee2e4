"""Read files of HTTP traffic as the frames that an audit takes."""

from typing import Any

import numpy as np
import pandas as pd

from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.core.source import HttpOptions, ReadOptions
from ld50.data.files import FileTable
from ld50.data.from_memory import MOST_SPARSE_CELLS
from ld50.data.http.ngrams import ByteNgrams
from ld50.data.http.projection import TargetProjection, inliers
from ld50.data.http.traffic import RequestFile, read_traffic

# The projection's eigenproblem grows with the cube of this.
_LARGEST_PROJECTION = 10_000


def http_tables(
    path: FilePath, targets_path: FilePath | None, options: ReadOptions, http: HttpOptions
) -> tuple[FileTable, FileTable | None]:
    """Read requests as rows of n-grams, each numbered by the line or packet where it starts."""
    _check_options(options, http, targets_path)
    ngrams = ByteNgrams(http.ngram)
    normal, places, payloads = _read(path, options, http)
    rows = ngrams.fit_transform(payloads)
    kept = inliers(rows, http.outliers)
    rows, places, names = rows[kept], places[kept], ngrams.get_feature_names_out()
    if targets_path is None:
        return _table(normal, rows, places, names), None
    beside = options.model_copy(update={"sheet": options.targets_sheet})
    attacks, target_places, payloads = _read(targets_path, beside, http)
    targets = ngrams.transform(payloads)
    if http.project is not None:
        for traffic, matrix in (normal, rows), (attacks, targets):
            if min(matrix.shape) > _LARGEST_PROJECTION:
                raise _too_many(traffic, matrix)
        projection = TargetProjection(targets, http.project).fit(rows)
        rows, targets = projection.transform(rows), projection.transform(targets)
        names = projection.get_feature_names_out()
    return _table(normal, rows, places, names), _table(attacks, targets, target_places, names)


def _check_options(options: ReadOptions, http: HttpOptions, targets: FilePath | None) -> None:
    if options.where or options.fill:
        raise InputError("Requests have no columns.", mend="Leave out {where} and {fill}.")
    if options.groups is not None:
        raise InputError("Requests have no columns.", mend="Leave {groups} out.")
    if options.label is not None or options.features or options.drop or options.types:
        raise InputError(
            "Requests have no columns.",
            mend="Leave out {label}, {features}, {drop} and {types}. Give the attacks in a file of "
            "their own, with {targets}.",
        )
    if targets is None and (http.project is not None or http.outliers):
        cause = "Projecting or trimming would remove what makes the data's own anomalies stand out."
        raise InputError(cause, mend="So {project} and {outliers} need {targets}.")


def _read(path: FilePath, options: ReadOptions, http: HttpOptions) -> tuple[RequestFile, Any, Any]:
    traffic = read_traffic(path, options)
    requests = traffic.requests[-(http.latest or 0) :]
    places = np.array([request.place for request in requests])
    return traffic, places, [request.payload(http.headers) for request in requests]


def _too_many(traffic: RequestFile, rows: Any) -> InputError:
    cause = f"{rows.shape[0]:,} requests by {rows.shape[1]:,} n-grams are too many."
    mend = "Use a smaller {ngram}, or fewer requests with {latest}."
    return InputError(cause, place=traffic.source.path, mend=mend)


def _table(traffic: RequestFile, rows: Any, places: Any, names: Any) -> FileTable:
    if rows.shape[0] * rows.shape[1] > MOST_SPARSE_CELLS:
        raise _too_many(traffic, rows)
    cells = rows if isinstance(rows, np.ndarray) else rows.toarray()
    frame = pd.DataFrame(cells, index=places, columns=names.tolist(), copy=False)
    table = FileTable(frame, traffic.source, None, {}, traffic.skipped, tuple(frame.columns))
    http = traffic.source.options.http
    earlier = traffic.requests[: -http.latest] if http and http.latest else []
    table.dropped["invalid"] = [None] * len(traffic.skipped)
    table.dropped["latest"] = [None] * len(earlier)
    return table
