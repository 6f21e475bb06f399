"""Where the guard cuts the bars, and how many cuts it can afford."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from backtests.core.errors import LookAheadError, no_exit
from backtests.core.text import stamp
from feeds.errors import InputError
from feeds.market import Market


@dataclass(frozen=True)
class Depth:
    """Each comparison makes at least `least` cuts, and goes on while it has `work` left.

    Work is counted and never timed, so that a run passes or fails alike on every machine. Its unit
    is a call of a Python function, which takes about as long as 40 prices do.
    """

    least: int
    most: int
    work: float


EVERY_RUN = Depth(least=4, most=300, work=400_000)
THOROUGH = Depth(least=25, most=3000, work=5_000_000)
GLANCE = Depth(least=2, most=2, work=0)
_PRICES_A_CALL = 40

Cut = tuple[int, int]  # a ticker's column, and the last row that is kept


def likeliest_cuts(market: Market, targets: np.ndarray, first: int, depth: Depth) -> list[Cut]:
    """The likeliest places first. A rare peek shows only on its own day, and it pays."""
    random, width = np.random.default_rng(0), len(market.tickers)
    change = np.diff(targets, axis=0, prepend=0.0)[:-1]
    ahead = np.nan_to_num(market.close[1:] / market.close[:-1] - 1)
    ahead[: max(first - 1, 0)] = 0.0
    changes = np.flatnonzero(change)
    paying = changes[np.argsort(-(change * ahead).ravel()[changes], kind="stable")]
    sizes = np.abs(ahead).ravel()
    largest = np.argpartition(-sizes, min(depth.most, len(sizes) - 1))[: depth.most]
    shuffled = random.permutation(changes)[: depth.most]
    cells = interleave(
        paying[: depth.most].tolist(),
        random.integers(min(first, len(change) - 1) * width, change.size, depth.most).tolist(),
        largest[np.argsort(-sizes[largest], kind="stable")].tolist(),
        shuffled.tolist(),
        (shuffled - width).tolist(),
    )
    cuts = ((cell % width, cell // width) for cell in cells if cell >= 0)
    return [(column, row) for column, row in cuts if market.has_bar[row, column]]


def interleave(*lists: list) -> list:
    return [item for item in dict.fromkeys(chain(*zip_longest(*lists))) if item is not None]


def compare_at(
    name: str,
    compare: Callable[[Cut], None],
    cuts: list[Cut],
    depth: Depth,
    dates: pd.Index,
    width: int = 1,
    size: Callable[[Cut], int] = lambda cut: 1,
) -> int:
    """A plugin may fail on a short history. If it fails on every cut, nothing was checked.

    A cut's calls are taken to grow with its `size`.
    """
    passed: list[Cut] = []
    failed: dict[Cut, Exception] = {}
    left, calls = depth.work, 0.0
    for tried, cut in enumerate(cuts[: depth.most]):
        if left < 0 and (len(passed) >= depth.least or tried >= 5 * depth.least):
            break
        try:
            with no_exit():
                if len(passed) == 1:  # the first cut's calls would include imports
                    calls = _calls_in(compare, cut) / size(cut)
                else:
                    compare(cut)
        except (LookAheadError, _NotRepeatable):
            raise
        except Exception as failure:
            failed[cut] = failure
        else:
            passed.append(cut)
        left -= calls * size(cut) + cut[1] * width / _PRICES_A_CALL
    for (column, last), error in sorted(failed.items()):
        if isinstance(error, LookupError) and any(c == column and row < last for c, row in passed):
            raise LookAheadError(
                f"{name} looks ahead: it reads past the last bar when that is {stamp(dates[last])} "
                f"({type(error).__name__}: {error}). Look for an index such as i + 1."
            )
        if not passed:
            error.add_note("This happened when the look-ahead guard cut the bars short.")
            raise error
    return len(passed)


def _calls_in(compare: Callable[[Cut], None], cut: Cut) -> int:
    """To the nearest power of 2, so that a cache or a library's version changes nothing."""
    calls = 1

    def count(frame: Any, event: str, argument: Any) -> None:
        nonlocal calls
        calls += event == "call"

    with ExitStack() as counting:
        if sys.getprofile() is None:  # a profiler could not be put back
            counting.callback(sys.setprofile, None)
            sys.setprofile(count)
        compare(cut)
    return 2 ** round(math.log2(calls))


class _NotRepeatable(InputError):
    pass


def require_repeatable(name: str, repeatable: bool) -> None:
    if not repeatable:
        raise _NotRepeatable(
            f"{name} gives different answers on the same bars, so it cannot be checked or tested. "
            "Seed its randomness, as in `random_state=self.seed`, and keep no state between calls."
        )
