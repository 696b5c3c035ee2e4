"""Running the user's code so that it is repeatable and leaves the process as it was."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run a user's detector repeatably and without its warnings, which extreme poison provokes.

    The global generators are seeded for code that has no seed of its own, and then put back.
    """
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
