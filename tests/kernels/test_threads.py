import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from ld50.kernels import threads


def test_a_limit_of_one_keeps_the_work_on_this_thread():
    seen = set()
    with threadpool_limits(1):
        threads.in_parts(lambda _: seen.add(threading.get_ident()), 100, size=10**9)
    assert seen == {threading.get_ident()}


@pytest.mark.parametrize("count", [0, 1, 24, 1001])
def test_the_parts_cover_every_item_once(count, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    visits = np.zeros(count, int)
    threads.in_parts(lambda part: np.add(visits[part], 1, out=visits[part]), count, size=10**9)
    assert visits.tolist() == [1] * count


def test_an_error_in_a_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    with pytest.raises(ZeroDivisionError):
        threads.in_parts(lambda part: 1 / part.start, 100, size=10**9)
