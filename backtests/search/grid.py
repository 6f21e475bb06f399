"""The combinations of a sweep."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from backtests.core.errors import InputError
from backtests.engine.pipeline import NoTargets, Pipeline, Run
from backtests.search.axes import values_of
from backtests.search.condition import condition_of
from feeds.market import Market
from signals.targets import Targets
from strategies.core.plugins.parameters import plain, replace_paths
from strategies.core.plugins.plugin import Plugin
from strategies.core.trading.settings import Trading

MOST_COMBINATIONS = 250_000
_DRAWS_A_SAMPLE = 100


@dataclass(frozen=True)
class Axis:
    name: str  # as the user wrote it
    path: str
    values: list[Any]

    @property
    def root(self) -> str:
        return self.path.partition(".")[0]


class Builder:
    """Validates each distinct signal and set of trading rules once. Raises `InputError`."""

    def __init__(self, plugin: Plugin, axes: tuple[Axis, ...]) -> None:
        self.base, self.axes, self._made = plugin, axes, dict[tuple[Any, ...], Any]()
        self._fields = {
            root: [
                (column, axis.path.partition(".")[2], axis.values)
                for column, axis in enumerate(axes)
                if axis.root == root
            ]
            for root in ("signal", "trading", "params")
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Builder, (self.base, self.axes)  # a worker makes only the ones that it needs

    def part(self, root: str, picks: Any) -> Any:
        fields = self._fields[root]
        key = (root, *[picks[column] for column, _, _ in fields])
        if key not in self._made:
            changes = {name: values[picks[column]] for column, name, values in fields}
            base = self.base
            self._made[key] = (
                base.with_params(
                    {f"params.{name}": value for name, value in changes.items()}
                ).params
                if root == "params"
                else replace_paths(getattr(base, root), changes, base.name)
            )
        return self._made[key]

    def plugin(self, picks: Any) -> Plugin:
        return replace(self.base, **{root: self.part(root, picks) for root in self._fields})


@dataclass(frozen=True, eq=False)
class Grid:
    """Combination c takes value `picks[c, a]` of axis a. Those that share a signal are adjacent."""

    builder: Builder
    picks: np.ndarray

    @property
    def plugin(self) -> Plugin:
        """With the fixed parameters set."""
        return self.builder.base

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.builder.axes

    def __len__(self) -> int:
        return len(self.picks)

    @cached_property
    def signal_starts(self) -> np.ndarray:
        """The first combination of each distinct signal."""
        columns = [at for at, axis in enumerate(self.axes) if axis.root == "signal"]
        changes = np.diff(self.picks[:, columns], axis=0).any(axis=1)
        return np.flatnonzero(np.r_[True, changes])

    def signal_spans(self) -> Iterator[tuple[int, int]]:
        return pairwise([*self.signal_starts.tolist(), len(self)])

    def first_with_signal_of(self, number: int) -> int:
        return int(self.signal_starts[self.signal_starts.searchsorted(number, "right") - 1])

    def values_at(self, number: int) -> dict[str, Any]:
        picks = self.picks[number].tolist()
        return {
            axis.name: plain(axis.values[at]) for axis, at in zip(self.axes, picks, strict=True)
        }

    def plugin_at(self, number: int) -> Plugin:
        return self.builder.plugin(self.picks[number].tolist())

    def targets_at(self, number: int, market: Market) -> Targets:
        signal = self.builder.part("signal", self.picks[number].tolist())
        return self._blaming(number, signal.targets_on, market)

    def run_at(
        self, number: int, pipeline: Pipeline, market: Market, targets: Targets | None = None
    ) -> Run:
        """Its signal is computed unless `targets` is given."""
        own = replace(pipeline, plugin=self.plugin_at(number))
        return self._blaming(
            number, partial(own.trade, targets=targets) if targets else own, market
        )

    def _blaming(self, number: int, step: Callable[[Market], Any], market: Market) -> Any:
        try:
            return step(market)
        except Exception as error:
            values = ", ".join(f"{name}={value}" for name, value in self.values_at(number).items())
            if isinstance(error, NoTargets):
                raise NoTargets(f"With {values}: {error}") from None
            error.add_note(f"This happened with {values}.")
            raise

    def trading_at(self, number: int) -> Trading:
        return self.builder.part("trading", self.picks[number].tolist())

    def plugins(self) -> Iterator[Plugin]:
        return map(self.builder.plugin, self.picks.tolist())

    def part(self, numbers: range) -> "Grid":
        return replace(self, picks=self.picks[numbers.start : numbers.stop])


def shared(market: Market) -> Market:
    """A copy that keeps what one combination's signal derives from it for the next."""
    vars(copy := replace(market)).update(bars=cache(market.bars), derived=cache(market.derived))
    return copy


@dataclass(frozen=True)
class Selection:
    """A grid, and what became of the rest of the combinations that were asked for."""

    grid: Grid
    size: int
    ruled_out: int  # by `where`
    invalid: int
    first_invalid: str | None


def select(
    plugin: Plugin, params: Mapping[str, Any], where: str | None, samples: int | None, seed: int
) -> Selection:
    plugin, axes = _axes(plugin, params)
    shape = [len(axis.values) for axis in axes]
    size = math.prod(shape)
    wanted = min(size, samples or size)
    if wanted > MOST_COMBINATIONS:
        raise InputError(
            f"That is {wanted:,} combinations, and the limit is {MOST_COMBINATIONS:,}. "
            "Use larger steps, or try a part of the grid with --samples 10000."
        )
    holds = None if where is None else condition_of(where, plugin.resolve)
    values = {path: value for path, (value, _) in plugin.parameters().items()}
    builder, roots = Builder(plugin, axes), {axis.root for axis in axes}
    kept, ruled_out, invalid, first_invalid = list[tuple[int, ...]](), 0, 0, None
    for picks in product(*map(range, shape)) if wanted == size else _draws(shape, wanted, seed):
        if holds is not None:
            values.update(
                {axis.path: axis.values[at] for axis, at in zip(axes, picks, strict=True)}
            )
            if not holds(values):
                ruled_out += 1
                continue
        try:
            for root in roots:
                builder.part(root, picks)
        except InputError as error:
            invalid, first_invalid = invalid + 1, first_invalid or str(error)
            continue
        kept.append(picks)
        if len(kept) == wanted:
            break
    if not kept:
        cause = first_invalid or f"--where '{where}' rules them all out."
        raise InputError(f"None of the {size:,} combinations can be run. {cause}")
    table = np.array(kept, np.int32)
    signal_first = sorted(range(len(axes)), key=lambda at: axes[at].root != "signal")
    table = table[np.lexsort(table.T[signal_first[::-1]])]
    return Selection(Grid(builder, table), size, ruled_out, invalid, first_invalid)


def _axes(plugin: Plugin, params: Mapping[str, Any]) -> tuple[Plugin, tuple[Axis, ...]]:
    defaults, axes = plugin.parameters(), dict[str, Axis]()
    for name, given in params.items():
        path = plugin.resolve(name)
        if path in axes:
            raise InputError(f"{axes[path].name} and {name} are the same parameter. Keep one.")
        axes[path] = Axis(name, path, values_of(name, given, defaults[path][0]))
    swept = tuple(axis for axis in axes.values() if len(axis.values) > 1)
    if any(axis.path.endswith(".known_from") for axis in swept):
        raise InputError("known_from is a fact about the rule, and no setting. Give one date.")
    if not swept:
        names = ", ".join(dict.fromkeys(path.rpartition(".")[2] for path in defaults)) or "none"
        raise InputError(
            "There is nothing to search. Give a parameter several values, as in "
            f"--param NAME=5:50:5 or --param NAME=10,20. {plugin.name} has: {names}."
        )
    fixed = {path: axis.values[0] for path, axis in axes.items() if len(axis.values) == 1}
    try:
        return plugin.with_params(fixed), swept
    except InputError:  # a fixed value may be valid only beside the swept ones
        return plugin, tuple(axes.values())


def _draws(shape: list[int], wanted: int, seed: int) -> Iterator[tuple[int, ...]]:
    """Distinct combinations in random order, from a grid that may be too large to list."""
    random, size = np.random.default_rng([seed, 2]), math.prod(shape)
    if size <= 4 * MOST_COMBINATIONS:
        rows = np.column_stack(np.unravel_index(random.permutation(size), shape))
        yield from (tuple(row.tolist()) for row in rows)
        return
    seen: set[tuple[int, ...]] = set()
    for _ in range(_DRAWS_A_SAMPLE):
        for picks in map(tuple, random.integers(shape, size=(wanted, len(shape))).tolist()):
            if picks not in seen and len(seen) < 4 * MOST_COMBINATIONS:
                seen.add(picks)
                yield picks
