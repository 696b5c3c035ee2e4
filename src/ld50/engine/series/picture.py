"""The picture of an attack on a series."""

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.records import Records
from ld50.core.results.series import Line, SeriesPicture
from ld50.core.series import Verdicts
from ld50.core.series_problem import SeriesProblem
from ld50.engine.series.incidents import peak_of

_POINTS = 600
_LEAST_LEAD_IN = 48


def series_picture(problem: SeriesProblem, poison: Records, finding: int) -> SeriesPicture:
    """Lay out the series from a while before the first altered sample to the incident's end."""
    history, incident = problem.data, problem.incident
    column, places = peak_of(incident, problem.detector)[2], history.places(poison)
    samples = incident.after(history, history.no_poison)
    with problem.detector.asking():
        before, after = problem.clean, problem.verdicts(poison)
    values, altered = samples.values[:, column], np.full(len(samples.values), np.nan)
    altered[places] = poison.rows[:, 1 + column]
    first = int(places[0])
    first = max(0, first - max(_LEAST_LEAD_IN, (len(values) - first) // 2))
    points = np.arange(first, len(values))
    if len(points) > _POINTS:
        points = np.unique(np.r_[_outline(values, points), places, incident.start, points[-1]])

    def edges(verdicts: Verdicts) -> tuple[Line, Line] | None:
        band = verdicts.band
        return None if band is None else (_line(band[0, points]), _line(band[2, points]))

    return SeriesPicture(
        finding=finding,
        metric=history.names[column],
        steps=tuple(((samples.ticks[points] - incident.ticks[0]) / history.step).tolist()),
        values=_line(values[points]),
        altered=_line(altered[points]),
        before=edges(before),
        after=edges(after),
        alarms=tuple(np.flatnonzero(after.alarms[points]).tolist()),
    )


def _outline(values: Floats, points: Ints) -> list[int]:
    """Keep the lowest and the highest point of each short stretch, so that no spike is lost."""
    parts = np.array_split(points, _POINTS // 2)
    return [part[pick(values[part])] for part in parts for pick in (np.argmin, np.argmax)]


def _line(values: Floats) -> Line:
    cells = values.astype(object)
    cells[~np.isfinite(values)] = None
    return tuple(cells.tolist())
