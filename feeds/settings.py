"""Typed settings, and the options for reading prices. Light, so that `--help` can import it."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError

from feeds.errors import InputError, did_you_mean

Function = TypeVar("Function", bound=Callable[..., Any])
Read = TypeVar("Read")


if TYPE_CHECKING:  # mypy needs it by name
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class _ParametersType(ModelMetaclass):
    """Lists the fields in the docstring, and says briefly that a field needs a type."""

    def __new__(cls, name: str, bases: tuple[type, ...], names: dict[str, Any], **more: Any) -> Any:
        try:
            made = super().__new__(cls, name, bases, names, **more)
        except PydanticUserError as error:
            if error.code not in ("model-field-missing-annotation", "model-field-overridden"):
                raise
            said = str(error)
            key = next(key for key in names if f"`{key} = " in said or f"'{key}'" in said)
            example = f"{key}: {type(names[key]).__name__} = {names[key]!r}"
            raise InputError(f"{name}.{key} needs a type: write `{example}`.") from None
        made.__doc__ = made.__doc__ and _with_fields(made.__doc__, made)
        return made


def _with_fields(docstring: str, kind: Any) -> str:
    lines = [
        f"\n    {name}={field.default!r}: {field.description}"
        for name, field in kind.model_fields.items()
        if field.description
    ]
    return inspect.cleandoc(docstring) + "\n\nParameters:" * bool(lines) + "".join(lines)


class Parameters(BaseModel, metaclass=_ParametersType):
    """Typed, frozen fields. They feed flags, `--param`, listings, sweeps and the run record."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        protected_namespaces=(),
        defer_build=True,
    )


class Options(Parameters):
    """Each field is a keyword in Python, and the flag of the same name."""

    @classmethod
    def checked(cls, options: Mapping[str, Any]) -> Self:
        """None stands for the default."""
        given = {
            "params" if name == "param" else name: value
            for name, value in options.items()
            if value is not None
        }
        for name in given.keys() - cls.model_fields.keys():
            hint = did_you_mean(name, cls.model_fields) or (
                f" There are: {', '.join(cls.model_fields)}. A strategy's parameters go in "
                "params={...}, and `save(folder)` writes a result."
            )
            raise InputError(f"There is no option '{name}'.{hint}")
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            name, complaint = str(problem["loc"][0]), problem["msg"].replace("Input", "it", 1)
            raise InputError(f"{flag(name)} is {problem['input']}, but {complaint}.") from None

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def option(default: Any, description: str, metavar: str = "X", **limits: Any) -> Any:
    """A `metavar` that ends in ... marks a flag that may be repeated."""
    return Field(default, description=description, title=metavar, **limits)


def flag(name: str) -> str:
    return "--param" if name == "params" else "--" + name.replace("_", "-")


def taking(kind: type[Options]) -> Callable[[Function], Function]:
    """Lists a function's `**options` in its docstring."""

    def document(function: Function) -> Function:
        function.__doc__ = _with_fields(function.__doc__ or "", kind)
        return function

    return document


class DataOptions(Options):
    ticker: Any = option(None, "Tickers, or which ones to take from --data.", "T[,T...]|@FILE")
    exclude: Any = option((), "Tickers to leave out.", "T[,T...]")
    start: Any = option(None, "Trade from this date. Earlier bars still train.", "DATE")
    end: Any = option(None, "The last date, inclusive.", "DATE")
    interval: str | None = option(None, "Other bars than the data's: 1wk, 1h.", "BAR")
    extra: Any = option((), "An outside series.", "NAME=FILE|TICKER[:LAG]...")
    members: Any = option(None, "Hold only an index's members; or vouch for all.", "FILE|all")
    labels: Any = option(None, "A sector or other group for each ticker.", "FILE[:COLUMN]")
    offline: bool = option(False, "Use the cache or the sample; never Yahoo.")
    date_format: str | None = option(None, "How dates are written: %d/%m/%Y.", "FORMAT")
    columns: Any = option(None, "Which column is which: date,close,- or close=Last.", "NAMES")
    split: Any = option((), "A split in raw prices.", "[TICKER:]DATE=RATIO...")
    adjusted: bool = option(False, "Vouch that the prices' jumps are real.")
    table: str | None = option(None, "Which of a file's tables or sheets to read.", "TITLE|N")
    returns: Literal["percent", "fraction"] | None = option(
        None, "The file holds returns: percent or fraction.", "UNIT"
    )
    timezone: Any = option((), "The zone of a file that gives none.", "[NAME=]ZONE...")
    calendar: str | None = option(None, "The exchange of a file's bars: XNYS.", "CODE")
    currency: Any = option((), "The account's currency, or a ticker's.", "[TICKER=]CODE...")
    fx: Any = option((), "Exchange rates, in place of Yahoo's.", "GBPUSD=FILE...")

    def names_beside_the_prices(self) -> set[str]:
        """Of the series that are loaded apart, which `timezone` and `currency` may name too."""
        return set()

    def with_dates_settled(self, read: Callable[[str | None], Read]) -> Read:
        """Read a file beside the prices. `date_format` may be for them alone: it comes second."""
        try:
            return read(None)
        except InputError:
            if self.date_format is None:
                raise
        return read(self.date_format)
