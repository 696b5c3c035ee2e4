"""A stream detector as a team would write it."""

from collections import deque


class RunningScore:
    """Flags a record with any value over four deviations from the mean of the latest ones."""

    def __init__(self, window=200):
        self.window, self.latest, self.sums = window, deque(), {}

    def flags_one(self, x):
        count = len(self.latest)
        return count > 20 and any(
            (x[name] - total / count) ** 2 > 16 * (squares / count - (total / count) ** 2)
            for name, (total, squares) in self.sums.items()
        )

    def learn_one(self, x):
        self.latest.append(x)
        self._add(x, 1)
        if len(self.latest) > self.window:
            self._add(self.latest.popleft(), -1)

    def _add(self, x, sign):
        for name, value in x.items():
            total, squares = self.sums.get(name, (0, 0))
            self.sums[name] = total + sign * value, squares + sign * value * value
