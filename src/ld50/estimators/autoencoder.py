"""A torch module as a detector. torch is imported only when one is fitted or asked."""

import inspect
import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from ld50.core.arrays import Floats, dense
from ld50.core.errors import InputError
from ld50.core.isolation import isolated
from ld50.estimators.conventions import comes_from
from ld50.estimators.parameters import check_count, check_parameter, is_between
from ld50.estimators.quota import QuotaScorer

_SCORED_TOGETHER = 4096
_ROUNDING = 1e-5
"""A row scores up to this share differently alone and in a batch, which must not decide a tie."""
_LOOP_OPTIONS = ("epochs", "batch_size", "learning_rate")


class TorchAutoencoder(QuotaScorer):
    """Trains a fresh copy of a torch module to rebuild its input, and flags the largest errors.

    Args:
        module: A `torch.nn.Module` whose output, or first output, has the shape of its input. Each
            fit draws a copy's weights again by its layers' `reset_parameters`, but for those with
            `requires_grad=False`. Or a function or class that builds the module, and is given the
            number of features if it needs an argument.
        contamination: The share of its training rows that it flags.
        train: Your own training: a function `(module, rows)` that trains the module in place on a
            tensor of all the rows. By default, Adam minimises the mean squared error.
        epochs, batch_size, learning_rate: Of the default training.
        random_state: Seeds the first weights and the training.

    Attributes:
        module_: The trained copy.
        offset_: The threshold. Rows whose `score_samples` is below it are flagged.
    """

    def __init__(
        self,
        module: Any,
        contamination: float = 0.02,
        *,
        train: Callable[[Any, Any], object] | None = None,
        epochs: int = 20,
        batch_size: int = 256,
        learning_rate: float = 0.01,
        random_state: int | None = None,
    ) -> None:
        self.module = module
        self.contamination = contamination
        self.train = train
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train a fresh copy of the module, and set the threshold on the rows. `y` is ignored."""
        try:
            import torch
        except ModuleNotFoundError:
            raise InputError("TorchAutoencoder needs torch. Install ld50[torch].") from None
        self._check_parameters()
        rows, seed = dense(self._table(X, reset=True), np.float64), self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        with isolated(int(seed)), torch.enable_grad():
            module = self._fresh_module(rows.shape[1]).train()
            (self.train or self._train)(module, _tensor_for(module, rows))
            module.zero_grad()
            self.module_ = module.eval()
            threshold = self._threshold_of(self._scores(rows))
        self.offset_ = threshold * (1 + _ROUNDING)
        return self

    def score_samples(self, X: Any) -> Floats:
        """Give minus each row's mean squared reconstruction error: higher is more normal."""
        return self._scores(dense(self._table(X), np.float64))

    def identity(self) -> dict[str, Any]:
        if not comes_from("torch", self.module):
            return super().identity()
        # torch's own code differs between its releases.
        own = [type(m).forward for m in self.module.modules() if "torch." not in type(m).__module__]
        kept = {name: weights.tolist() for name, weights in _frozen(self.module).items()}
        return super().identity() | {"module": [repr(self.module), own, kept]}

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:  # noqa: N803
        """Show the module by its name, since its layers would fill a screen."""
        shown = {"module": self.module, "contamination": self.contamination, **self._changed()}
        named = (f"{name}={_short(value)}" for name, value in shown.items())
        return f"{type(self).__name__}({', '.join(named)})"

    def _changed(self) -> dict[str, Any]:
        """Give the parameters that are not at their defaults."""
        usual = inspect.signature(TorchAutoencoder).parameters
        given = {name: getattr(self, name) for name in usual}
        return {name: value for name, value in given.items() if value != usual[name].default}

    def _check_parameters(self) -> None:
        self._check_contamination()
        check_parameter(self, "module", callable(self.module), "a torch module, or build one")
        check_parameter(self, "train", self.train is None or callable(self.train), "a function")
        check_count(self, "epochs")
        check_count(self, "batch_size")
        check_parameter(self, "learning_rate", is_between(self.learning_rate, 0), "above 0")
        if self.train and (unused := [name for name in _LOOP_OPTIONS if name in self._changed()]):
            raise InputError(f"With your own train function, {unused[0]} is unused. Leave it out.")

    def _fresh_module(self, features: int) -> Any:
        """Give the module with newly drawn weights."""
        if comes_from("torch", self.module):
            return _reinitialised(deepcopy(self.module))
        try:
            inspect.signature(self.module).bind()
            arguments = []
        except TypeError:
            arguments = [features]
        if not comes_from("torch", module := self.module(*arguments)):
            raise InputError(f"{_short(self.module)} gives {module!r:.60}, not a torch module.")
        return module

    def _train(self, module: Any, rows: Any) -> None:
        import torch

        optimiser = torch.optim.Adam(module.parameters(), self.learning_rate)
        for _ in range(self.epochs):
            # Batches of even sizes, since batch normalisation fails on a last one of one row.
            batches = math.ceil(len(rows) / self.batch_size)
            for batch in rows[torch.randperm(len(rows))].tensor_split(batches):
                optimiser.zero_grad()
                torch.nn.functional.mse_loss(_rebuilt(module, batch), batch).backward()
                optimiser.step()

    def _scores(self, rows: Floats) -> Floats:
        import torch

        with torch.no_grad():
            batches = _tensor_for(self.module_, rows).split(_SCORED_TOGETHER)
            rebuilt = torch.cat([_rebuilt(self.module_, batch).cpu() for batch in batches])
        return np.asarray(-np.mean((rows - rebuilt.double().numpy()) ** 2, axis=1))


def _reinitialised(module: Any) -> Any:
    """Draw the weights again. Refuse a module in which some would outlast that."""
    import torch

    kept = {name: weights.clone() for name, weights in _frozen(module).items()}
    drawn = {
        name: weights
        for name, weights in module.named_parameters()
        if weights.requires_grad and not torch.nn.parameter.is_lazy(weights)
    }
    for weights in drawn.values():
        weights.detach().fill_(math.nan)
    module.apply(_reset)
    module.load_state_dict(kept, strict=False)
    if stale := [name for name, weights in drawn.items() if weights.isnan().any()]:
        raise InputError(
            f'No reset_parameters draws the weights "{stale[0]}" of {type(module).__name__}, so a '
            "fit would not start afresh. Give TorchAutoencoder a function that builds the module."
        )
    return module


def _reset(layer: Any) -> None:
    if not _is_frozen(layer):
        for name in ("reset_parameters", "_reset_parameters"):  # attention layers have the second
            getattr(layer, name, lambda: None)()


def _is_frozen(layer: Any) -> bool:
    trained = [weights.requires_grad for weights in layer.parameters()]
    return bool(trained) and not any(trained)


def _frozen(module: Any) -> dict[str, Any]:
    """Give the weights that training leaves as they are, by name."""
    return {name: each for name, each in module.named_parameters() if not each.requires_grad}


def _tensor_for(module: Any, rows: Floats) -> Any:
    """Copy the rows into a tensor of the module's own type and device."""
    import torch

    like = next(module.parameters(), torch.zeros(0))
    return torch.tensor(np.ascontiguousarray(rows), dtype=like.dtype, device=like.device)


def _rebuilt(module: Any, batch: Any) -> Any:
    output = module(batch)
    output = output[0] if isinstance(output, tuple | list) else output
    if (shape := tuple(getattr(output, "shape", ()))) != tuple(batch.shape):
        raise InputError(
            f"{type(module).__name__} must rebuild its input, but for the shape "
            f"{tuple(batch.shape)} it gives {shape or type(output).__name__}."
        )
    return output


def _short(value: Any) -> str:
    """Name a module, class or function, and write any other value."""
    return str(getattr(value, "__name__", type(value).__name__) if callable(value) else value)
