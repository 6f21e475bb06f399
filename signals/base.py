"""The two kinds of signal: for one ticker at a time, and for many at once."""

from copy import deepcopy
from datetime import date
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PydanticUserError
from pydantic._internal._model_construction import ModelMetaclass

from feeds.errors import InputError
from feeds.market import Panel
from feeds.options import parse_date


class _ParametersType(ModelMetaclass):
    """Replaces pydantic's long complaint about a field without a type."""

    def __new__(
        cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any
    ) -> type:
        try:
            return super().__new__(cls, name, bases, namespace, **options)
        except PydanticUserError as error:
            if error.code not in ("model-field-missing-annotation", "model-field-overridden"):
                raise
            said = str(error)
            key = next(key for key in namespace if f"`{key} = " in said or f"'{key}'" in said)
            example = f"{key}: {type(namespace[key]).__name__} = {namespace[key]!r}"
            raise InputError(f"{name}.{key} needs a type: write `{example}`.") from None


class Parameters(BaseModel, metaclass=_ParametersType):
    """Typed, frozen fields. They feed `--param`, listings, sweeps and the run record."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        protected_namespaces=(),
        defer_build=True,
    )

    def fresh(self) -> Self:
        """A copy to run, so that nothing it caches from one set of bars reaches another."""
        copy = self.model_copy()
        object.__setattr__(copy, "__pydantic_private__", deepcopy(self.__pydantic_private__))
        return copy


def _as_day(value: Any) -> date | None:
    return None if value is None else parse_date(value, "known_from").date()


class BaseSignal(Parameters):
    """What both kinds share."""

    known_from: Annotated[date | None, BeforeValidator(_as_day)] = Field(
        None,
        description="the day on which the rule or its fit was fixed; the test starts after it",
        repr=False,
    )

    def bars_needed(self) -> int | None:
        """How many bars come before the first target, if known. Used in messages only."""
        return None


class Signal(BaseSignal):
    """A rule for one ticker. Given several tickers it runs on each, with an equal share."""

    def generate(self, bars: pd.DataFrame) -> pd.Series:
        """The target weight in [-1, 1] known at each close; a bool counts as 0 or 1.

        Leading NaN is warm-up. A later NaN keeps the previous target. Do not shift the result:
        the engine fills at the next open.
        """
        raise InputError(f"{type(self).__name__} needs a method `generate(self, bars)`.")


class UniverseSignal(BaseSignal):
    """A rule that sees many tickers at once."""

    def generate(self, panel: Panel) -> pd.DataFrame:
        """Weights in the portfolio as dates x tickers, with the timing and NaN of a `Signal`."""
        raise InputError(f"{type(self).__name__} needs a method `generate(self, panel)`.")
