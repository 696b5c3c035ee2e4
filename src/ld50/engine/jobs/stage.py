"""One set of jobs, and the results that have come in so far."""

import json
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Generic, TypeVar

import sklearn
from pydantic import TypeAdapter
from threadpoolctl import ThreadpoolController

from ld50.core.schema import Schema
from ld50.engine.jobs.journal import Journal
from ld50.engine.jobs.stopping import stop_if_due, stop_if_interrupted

Result = TypeVar("Result")
Answer = tuple[bytes, list[tuple[str, type[Warning]]]]
"""From another process: the result as JSON, and the warnings."""

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass(eq=False)
class Stage(Generic[Result]):
    name: str
    job: Callable[[int], Result]
    count: int
    kind: Any
    results: dict[int, Result]
    schema: Schema
    journal: Journal | None

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self.warnings: list[tuple[str, type[Warning]]] = []
        for number, stored in (self.journal.take(self.name) if self.journal else {}).items():
            with suppress(ValueError):  # a damaged line's job is done again
                if number in range(self.count):
                    self.results[number] = self._read(stored)

    def missing(self) -> list[int]:
        return [number for number in range(self.count) if number not in self.results]

    def do(self, number: int) -> None:
        stop_if_due()
        result = self.job(number)
        stop_if_interrupted()
        self._keep(number, result, None)

    def remote(self) -> Callable[[int], Answer]:
        return _Remote(self.job, self.kind, sklearn.get_config())

    def receive(self, number: int, answer: Answer) -> None:
        self.warnings += answer[1]
        self._keep(number, self._read(json.loads(answer[0])), answer[0])

    def _read(self, stored: Any) -> Any:
        return _adapter(self.kind).validate_python(stored, context=self.schema)

    def _keep(self, number: int, result: Result, text: bytes | None) -> None:
        with self._lock:
            self.results[number] = result
            if self.journal:
                self.journal.add(self.name, number, text or _adapter(self.kind).dump_json(result))


@dataclass(frozen=True)
class _Remote:
    """A job as another process runs it."""

    job: Callable[[int], Any]
    kind: Any
    settings: dict[str, Any]

    def __call__(self, number: int) -> Answer:
        with (
            warnings.catch_warnings(record=True) as caught,
            sklearn.config_context(**self.settings),
            self._threads.limit(limits=1),
        ):
            result = self.job(number)
        return _adapter(self.kind).dump_json(result), [(str(w.message), w.category) for w in caught]

    @cached_property
    def _threads(self) -> Any:
        return ThreadpoolController()
