"""A user's own test of records. A report stores its name, and never its code."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic_core import core_schema


@dataclass(frozen=True)
class ValidityFunction:
    """A function from a table of records to one boolean a row, or only its name.

    >>> ValidityFunction.of(all) == ValidityFunction.of("all")
    True
    """

    name: str
    function: Callable[[Any], Any] | None = field(default=None, compare=False, repr=False)
    """None in a report that was opened from a file."""
    file: Path | None = field(default=None, compare=False, repr=False)
    """Where the command loaded it from."""

    @classmethod
    def of(cls, given: Any) -> Self:
        """Wrap a function, or a name from a report."""
        if isinstance(given, cls):
            return given
        if isinstance(given, str):
            return cls(given)
        if not callable(given):
            raise ValueError("give a function that takes a table and says which rows are valid")
        # Not its repr: that of a partial shows the arguments, which may hold the data's values.
        inner = getattr(given, "func", given)
        return cls(getattr(inner, "__name__", type(inner).__name__), given)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        text = core_schema.str_schema()
        return core_schema.no_info_plain_validator_function(
            cls.of,
            json_schema_input_schema=text,
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda own: own.name, return_schema=text
            ),
        )
