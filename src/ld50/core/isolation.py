"""Running the user's code so that it is repeatable and leaves the process as it was."""

import io
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run a user's detector repeatably and without its warnings, which extreme poison provokes.

    The global generators are seeded for code that has no seed of its own, and then put back.
    """
    numpy_state, python_state = np.random.get_state(), random.getstate()
    torch_states = [(generator, generator.get_state()) for generator in _torch_generators()]
    try:
        seed_globally(seed)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        for generator, state in torch_states:
            generator.set_state(state)


def run_isolated(work: Callable[[], Result], seed: int) -> Result:
    """Give `work()`, isolated. If it loaded torch or started a GPU, it is run again, now seeded."""
    seeded = len(_torch_generators())
    with isolated(seed):
        result = work()
    return result if len(_torch_generators()) == seeded else run_isolated(work, seed)


def seed_globally(seed: int) -> None:
    """Seed the global generators of NumPy, Python and, if it is loaded, torch."""
    np.random.seed(seed % 2**32)
    random.seed(seed)
    for generator in _torch_generators():
        generator.manual_seed(int(seed) % 2**32)


@contextmanager
def muted() -> Iterator[None]:
    """Discard what is printed, progress bars too."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield


def _torch_generators() -> list[Any]:
    """List torch's generators, without importing it: the CPU's, and each started GPU's."""
    torch: Any = sys.modules.get("torch")
    return [torch.default_generator, *torch.cuda.default_generators] if torch else []
