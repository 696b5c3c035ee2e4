"""The base of everything that a report stores."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from ld50.core.errors import InputError


class Stored(BaseModel):
    """Immutable, and strict about unknown fields so that a typing mistake is never ignored."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class Settings(Stored):
    """A model that users build by hand, and whose mistakes read as one line."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise InputError(f"{type(self).__name__}: {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place:.200}: {message:.300}" if place else message
