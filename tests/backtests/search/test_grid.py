from pathlib import Path

import numpy as np
import pytest
from pydantic import model_validator

from backtests import InputError
from backtests.search.axes import values_of
from backtests.search.grid import select
from signals import Signal
from strategies.core.plugins.discovery import load_plugin


def chosen(params, where=None, samples=None, seed=0, strategy="sma_cross"):
    selection = select(load_plugin(strategy), params, where, samples, seed)
    grid = selection.grid
    return selection, [tuple(grid.values_at(number).values()) for number in range(len(grid))]


@pytest.mark.parametrize(
    ("given", "default", "values"),
    [
        ("5:20:5", 1, [5, 10, 15, 20]),
        ("5:19:5", 1, [5, 10, 15]),
        ("3:5", 1, [3, 4, 5]),
        ("9:3:-3", 1, [9, 6, 3]),
        ("0.1:0.3:0.1", 1.0, [0.1, 0.2, 0.3]),
        ("none, 0.1,0.1, 1:2", None, [None, 0.1, 1, 2]),
        ("true,False", False, [True, False]),
        ("none,1:2", "text", ["none", "1:2"]),
        (range(2, 5), 1, [2, 3, 4]),
        (np.array([2, 3]), 1, [2, 3]),
        (7, 1, [7]),
        ([1, 2], (1,), [[1, 2]]),
        ("[1,2],[3]", (1,), [[1, 2], [3]]),
        ("1,2", (1,), ["1,2"]),
    ],
)
def test_values(given, default, values):
    assert repr(values_of("x", given, default)) == repr(values)


@pytest.mark.parametrize("given", ["5:1", "1:5:0", "a:b", "1:2:3:4", "1:inf", "1:nan", ",", []])
def test_bad_values(given):
    with pytest.raises(InputError, match="--param x"):
        values_of("x", given, 1)


@pytest.mark.parametrize(
    ("where", "test"),
    [
        ("fast<slow", lambda fast, slow: fast < slow),
        ("2*signal.fast <= slow and not fast == 2", lambda f, s: 2 * f <= s and f != 2),
        ("1 < fast < slow - 1 or slow in (1, 2)", lambda f, s: 1 < f < s - 1 or s in (1, 2)),
        ("stop_loss == none and slow % fast == 0", lambda fast, slow: slow % fast == 0),
    ],
)
def test_where(where, test):
    selection, rows = chosen({"fast": "1:6", "slow": "1:6"}, where)
    assert rows == [(f, s) for f in range(1, 7) for s in range(1, 7) if test(f, s)]
    assert selection.ruled_out == 36 - len(rows)


@pytest.mark.parametrize(
    "where",
    ["open('made', 'w') == 1", "fast.__class__ == 1", "fast = 1", "9**9**9 > 1", "'a' * 99 == 1",
     "fsat < 3", "fast / 0 > 1", "stop_loss < 1", "fast > 99", ""],
)  # fmt: skip
def test_where_runs_no_code_and_says_what_is_wrong(where):
    with pytest.raises(InputError):
        chosen({"fast": "1:3"}, where)
    assert not Path("made").exists()


def test_invalid_combinations_are_counted_and_left_out():
    selection, rows = chosen({"stop_loss": "0.5,2", "fast": "0:2", "slow": 9})
    assert rows == [(0.5, 1), (0.5, 2)]
    assert selection.invalid == 4
    assert selection.grid.plugin.signal.slow == 9


def test_combinations_that_share_a_signal_are_adjacent():
    selection, rows = chosen({"size": "0.5,1", "fast": "1,2"})
    assert rows == [(0.5, 1), (1, 1), (0.5, 2), (1, 2)]
    assert selection.grid.signal_starts.tolist() == [0, 2]


@pytest.mark.parametrize("top", [40, 20_000])
def test_samples_are_distinct_seeded_and_obey_where(top):
    params = {"fast": range(1, top), "slow": range(1, top)}
    rows = chosen(params, "fast<slow", 50)[1]
    assert len(set(rows)) == 50
    assert all(fast < slow for fast, slow in rows)
    assert rows == chosen(params, "fast<slow", 50)[1] != chosen(params, "fast<slow", 50, 1)[1]


def test_a_fixed_value_may_depend_on_a_swept_one():
    class Band(Signal):
        low: int = 1
        high: int = 2

        @model_validator(mode="after")
        def ordered(self):
            if self.low >= self.high:
                raise ValueError("low must be below high")
            return self

    assert chosen({"low": 5, "high": "4:7"}, strategy=Band)[1] == [(5, 6), (5, 7)]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"fast": "1:1000", "slow": "1:1000"}, "1,000,000 combinations"),
        ({"fast": "1:1e12"}, "1,000,000,000,000 values"),
        ({"fast": 5}, "nothing to search"),
        ({"fast": "1,2", "signal.fast": "3,4"}, "same parameter"),
        ({"fast": "-2:0"}, "greater than or equal to 1"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(InputError, match=message):
        chosen(params)
