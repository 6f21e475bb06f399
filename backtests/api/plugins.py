"""The strategies that can be run, with their parameters."""

from collections import Counter
from typing import Any

from pydantic import BaseModel, Field

from backtests.core.records import Record
from signals.base import BaseSignal
from strategies.core.plugins.discovery import Candidate, candidates
from strategies.core.plugins.parameters import plain, walk_fields
from strategies.core.trading.settings import Trading


class Parameter(Record):
    name: str
    default: Any
    shown: str
    description: str


class StrategyInfo(Record):
    name: str
    origin: str
    description: str = ""
    parameters: list[Parameter] = Field(default_factory=list)
    problem: str | None = None  # why it cannot be run


def list_strategies() -> list[StrategyInfo]:
    """What `strategy` can name. A broken plugin is listed with its problem, and hides no other.

    Example:
        from backtests import list_strategies
        print([one.name for one in list_strategies()])
    """
    found = candidates()
    uses = Counter(candidate.name for candidate in found)
    return [_describe(candidate, clashes=uses[candidate.name] > 1) for candidate in found]


def common_parameters() -> StrategyInfo:
    fields = [_parameter(*field) for one in (Trading(), BaseSignal()) for field in walk_fields(one)]
    about = "Any strategy with a signal takes these too."
    return StrategyInfo(
        name="Trading rules", origin="built in", description=about, parameters=fields
    )


def _describe(candidate: Candidate, clashes: bool) -> StrategyInfo:
    name, origin = candidate.name, candidate.origin
    try:
        plugin = candidate.load()
    except (Exception, SystemExit) as error:
        return StrategyInfo(
            name=name, origin=origin, problem=f"Broken: {type(error).__name__}: {error}"
        )
    usual = {f"trading.{key}": value for key, value in Trading()} | {"signal.known_from": None}
    parameters = [
        _parameter(path.partition(".")[2], value, text)
        for path, (value, text) in plugin.parameters().items()
        if path.count(".") == 1 and (path not in usual or usual[path] != value)
    ]
    return StrategyInfo(
        name=name,
        origin=origin,
        description=plugin.description,
        parameters=parameters,
        problem="Name clash: another strategy has this name. Rename one." if clashes else None,
    )


def _parameter(name: str, value: Any, description: str) -> Parameter:
    items = value if isinstance(value, tuple | list) else [value]
    shown = ",".join(
        type(item).__name__ if isinstance(item, BaseModel) else str(plain(item)) for item in items
    )
    return Parameter(name=name, default=plain(value), shown=shown, description=description)
