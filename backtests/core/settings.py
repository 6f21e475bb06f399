"""The options of a run, declared once for Python keywords, command-line flags and the record."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from feeds.errors import InputError, did_you_mean


def option(
    default: Any, description: str, metavar: str = "", repeat: bool = False, **limits: Any
) -> Any:
    extra: dict[str, Any] = {"metavar": metavar, "repeat": repeat}
    return Field(default, description=description, json_schema_extra=extra, **limits)


class DataOptions(TypedDict, total=False):
    ticker: Annotated[Any, option(None, "Tickers, or which ones to take from --data.", "T[,T...]")]
    exclude: Annotated[Any, option((), "Tickers to leave out.", "T[,T...]")]
    start: Annotated[Any, option(None, "Trade from this date. Earlier bars still train.", "DATE")]
    end: Annotated[Any, option(None, "The last date, inclusive.", "DATE")]
    interval: Annotated[str | None, option(None, "Other bars than the data's: 1wk, 1h.", "BAR")]
    extra: Annotated[Any, option((), "An outside series.", "NAME=FILE|TICKER[:LAG]", repeat=True)]
    members: Annotated[
        Any, option(None, "Hold only an index's members of the day; or vouch for all.", "FILE|all")
    ]
    offline: Annotated[bool, option(False, "Use the cache or the sample; never Yahoo.")]
    date_format: Annotated[str | None, option(None, "How dates are written: %d/%m/%Y.", "FORMAT")]
    columns: Annotated[Any, option(None, "Which column is which, if it is not clear.", "NAMES")]
    split: Annotated[Any, option((), "A split in raw prices.", "[TICKER:]DATE=RATIO", repeat=True)]
    adjusted: Annotated[bool, option(False, "Vouch that the prices' jumps are real.")]


class CostOptions(TypedDict, total=False):
    cash: Annotated[float, option(100_000.0, "Starting cash.", "X", gt=0, le=1e15)]
    commission_bps: Annotated[float, option(2.0, "Commission; 1 bps is 0.01%.", "X", ge=0, le=1000)]
    slippage_bps: Annotated[float, option(3.0, "Price lost on each fill.", "X", ge=0, le=1000)]
    min_fee: Annotated[float, option(0.0, "The least commission on an order.", "X", ge=0)]
    sell_tax_bps: Annotated[float, option(0.0, "Tax on each sale.", "X", ge=0, le=1000)]
    borrow_rate: Annotated[
        float, option(0.003, "Yearly cost of a short, as a fraction.", "R", ge=0, le=1)
    ]
    lot: Annotated[float | None, option(None, "Trade whole lots of this many shares.", "N", gt=0)]
    cash_rate: Annotated[
        Any, option(0.0, "Yearly interest on cash, and for Sharpe: 0.03.", "R|FILE")
    ]


class RunOptions(TypedDict, total=False):
    params: Annotated[Any, option((), "Set a strategy's parameter.", "K=V", repeat=True)]
    benchmark: Annotated[Any, option(None, "Also compare with holding this.", "T|FILE")]
    sizer: Annotated[Any, option(None, "For a backtrader class: percent:95, fixed:100.", "SIZER")]
    seed: Annotated[int, option(0, "Seed for models, baselines and reruns.", "N", ge=0, lt=2**32)]
    quick: Annotated[bool, option(False, "Skip the luck test and the HTML report.")]
    reruns: Annotated[int, option(199, "The most reruns in the luck test.", "N", ge=19, le=100_000)]
    engine: Annotated[
        Literal["backtrader", "compiled"] | None, option(None, "backtrader or compiled.", "E")
    ]
    jobs: Annotated[int | None, option(None, "Cores to use; all by default.", "N", ge=1, le=1024)]
    scheduler: Annotated[str | None, option(None, "Rerun on this Dask cluster.", "ADDRESS")]


class Options(DataOptions, CostOptions, RunOptions, total=False):
    """Each keyword is the flag of the same name. `params` is `--param`, and takes a dict."""

    __pydantic_config__ = ConfigDict(allow_inf_nan=False)  # type: ignore[misc]


def flag(name: str) -> str:
    return "--param" if name == "params" else "--" + name.replace("_", "-")


def checked(options: Mapping[str, Any], kind: Any = Options) -> Options:
    """Validate, and fill in the defaults. None stands for the default too."""
    given = {
        "params" if name == "param" else name: value
        for name, value in options.items()
        if value is not None
    }
    for name in given.keys() - kind.__annotations__.keys():
        hint = did_you_mean(name, kind.__annotations__)
        advice = " A strategy's parameters go in params={...}, and `save(folder)` writes a result."
        raise InputError(f"There is no option '{name}'.{hint or advice}")
    try:
        return _adapter(kind).validate_python(given)
    except ValidationError as error:
        problem = error.errors()[0]
        complaint = problem["msg"].replace("Input", "it", 1)
        raise InputError(
            f"{flag(str(problem['loc'][0]))} is {problem['input']}, but {complaint}."
        ) from None


@cache
def _adapter(kind: Any) -> TypeAdapter[Options]:
    return TypeAdapter(kind)
