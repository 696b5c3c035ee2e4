"""Read the files of an audit, whether they hold tables, time series or HTTP traffic."""

from ld50.core.errors import InputError
from ld50.core.files import FilePath
from ld50.core.source import ReadOptions
from ld50.data.files import FileTable, read_tables


def read_inputs(
    path: FilePath,
    targets: FilePath | None = None,
    options: ReadOptions | None = None,
    samples: bool = False,
) -> tuple[FileTable, FileTable | None]:
    """Read the data and its targets. The same files and options always give the same rows.

    A series becomes rows of features, or with `samples` stays as it is.
    """
    options = options or ReadOptions()
    if options.series is not None and options.http is not None:
        raise InputError("The data is a time series or HTTP traffic. Give the options of only one.")
    if options.series is not None:
        from ld50.data.series.tables import sample_tables, series_tables

        return (sample_tables if samples else series_tables)(path, targets, options, options.series)
    if options.http is not None:
        from ld50.data.http.tables import http_tables

        return http_tables(path, targets, options, options.http)
    return read_tables(path, targets, options)
