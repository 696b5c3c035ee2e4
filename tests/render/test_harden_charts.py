"""The labels of harden's charts can be read."""

from itertools import combinations
from types import SimpleNamespace

import pytest
from matplotlib.figure import Figure

from ld50.render.harden.charts import dose_against


@pytest.mark.parametrize("measure", ["recall", "false_alarm_rate"])
def test_close_options_share_a_label_inside_the_chart(measure):
    doses = [29, 2305, 464, 464, 199, 29, 256, 42, 24, 21, 29, 1]
    first, *options = (
        SimpleNamespace(
            recall=1.0, false_alarm_rate=0.02 + n / 1e4, dose=d, ld50=d, ld50_at_least=1
        )
        for n, d in enumerate(doses)
    )
    result = SimpleNamespace(
        unchanged=first, options=options, best=None, lost_recall=0.05, extra_false_alarms=0.01
    )
    axes = Figure().subplots()
    dose_against(measure, result).draw(axes)
    axes.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in axes.texts]
    assert sum(len(text.get_text().split(", ")) for text in axes.texts) == len(doses)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(axes.bbox.containsx(box.x1) for box in boxes)
