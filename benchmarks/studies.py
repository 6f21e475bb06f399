"""The studies' speed, memory and false alarms.

python benchmarks/studies.py speed     500 stocks, beside default runs; needs BACKTESTS_TEST_DATA
python benchmarks/studies.py memory    5,000 simulated stocks
python benchmarks/studies.py noise     how often each study reports structure where there is none
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtests import mine
from feeds import simulate_market

MANY_STOCKS, THEIR_BARS, THEIR_SECTORS = 5000, 1260, 20


def measure(label: str, *arguments: object) -> None:
    """Run the command in a fresh process, which loads the data and writes every file."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "backtests", *map(str, arguments), "--out", f"{folder}/o"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    if status:
        sys.exit(f"{label} failed.")
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"| {label} | {usage.ru_utime + usage.ru_stime:.1f} | {gigabytes:.2f} |", flush=True)


def speed() -> None:
    if not os.environ.get("BACKTESTS_TEST_DATA"):
        sys.exit("Set BACKTESTS_TEST_DATA to the folder of real prices.")
    data = Path(os.environ["BACKTESTS_TEST_DATA"]).resolve()
    panel = ("--data", data / "panel/sp500_2012_2017.csv.gz")
    labels = ("--labels", data / "panel/gics_2017.csv")
    print("| Command | CPU seconds | Peak GB |\n|---|---:|---:|")
    measure("`mine clusters`, 502 stocks", "mine", "clusters", *panel)
    measure("`mine clusters --labels`, 502 stocks", "mine", "clusters", *panel, *labels)
    measure("`mine graph`, 502 stocks", "mine", "graph", *panel)
    for name in ("sma_cross", "bias_tree"):
        run = ("run", "--strategy", name, "--data", data / "daily/MSFT.csv", "--jobs", 1)
        measure(f"`run --strategy {name}`, MSFT", *run)


def memory() -> None:
    random = np.random.default_rng(0)
    sectors = random.integers(THEIR_SECTORS, size=MANY_STOCKS)
    returns = random.standard_normal((THEIR_BARS, MANY_STOCKS))
    for drivers in (np.zeros_like(sectors), sectors):  # the market, and then the stock's sector
        moves = random.standard_normal((THEIR_BARS, THEIR_SECTORS))[:, drivers]
        returns += moves * random.uniform(0.3, 1.2, MANY_STOCKS)
    dates = pd.bdate_range("2015-01-01", periods=THEIR_BARS, name="date")
    closes = pd.DataFrame(100 * np.exp(0.01 * returns.cumsum(axis=0)), dates).add_prefix("S")
    print("| Command | CPU seconds | Peak GB |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        closes.to_parquet(f"{folder}/closes.parquet")
        labels = pd.DataFrame({"ticker": closes.columns, "sector": sectors})
        labels.to_csv(f"{folder}/labels.csv", index=False)
        data = ("--data", f"{folder}/closes.parquet", "--labels", f"{folder}/labels.csv")
        measure(f"`mine clusters --labels`, {MANY_STOCKS:,} stocks", "mine", "clusters", *data)
        measure(f"`mine graph`, {MANY_STOCKS:,} stocks", "mine", "graph", *data)


def steady_walk(seed: int) -> pd.DataFrame:
    returns = 0.01 * np.random.default_rng(seed).standard_t(5, 1500)
    return pd.DataFrame({"close": np.exp(returns.cumsum())}, pd.bdate_range("2000", periods=1500))


def unrelated_series(seed: int) -> pd.DataFrame:
    """Half of them wander."""
    values = np.random.default_rng(seed).standard_normal((480, 41))
    values[:, :20] = values[:, :20].cumsum(axis=0)
    table = pd.DataFrame(values, pd.date_range("1980", periods=480, freq="MS")).add_prefix("x")
    return table.assign(market=0.04 * table.pop("x40"))


def sticky_trades(seed: int) -> pd.DataFrame:
    """Most trades repeat the last price, and the rest bounce between bid and ask."""
    random = np.random.default_rng(seed)
    bids = 10_000 + random.choice([-1, 0, 1], 8000, p=[0.1, 0.8, 0.1]).cumsum()
    at_ask = (random.random(8000) < 0.2).cumsum() % 2
    times = pd.date_range("2020-01-06 09:30", periods=8000, freq="2s")
    return pd.DataFrame({"price": (bids + at_ask) / 100}, times)


def unrelated_ratios(seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.standard_normal((600, 10))).add_prefix("ratio ")
    return table.assign(size=random.choice(list("SML"), 600), failed=random.random(600) < 0.2)


NOISE: dict[str, tuple[str, Callable[[int], Any]]] = {
    "clusters": (
        "40 stocks that share only the market",
        lambda n: simulate_market(500, 40, seed=n),
    ),
    "associations": (
        "9 unrelated stocks",
        lambda n: simulate_market(2500, 9, seed=n, correlation=0),
    ),
    "graph": ("40 unrelated stocks", lambda n: simulate_market(750, 40, seed=n, correlation=0)),
    "factors": ("40 unrelated series, half of which wander", unrelated_series),
    "lead-lag": ("2 stocks that move at the same time", lambda n: simulate_market(2000, 2, seed=n)),
    "volatility": ("fat tails with constant volatility", steady_walk),
    "points": ("a random walk", lambda n: simulate_market(1000, seed=n)),
    "round-prices": ("sticky prices with a bid-ask bounce", sticky_trades),
    "classify": ("600 firms with unrelated ratios", unrelated_ratios),
}


def noise(trials: int, only: list[str] | None) -> None:
    print(f"| Study | Data | Structure found, of {trials} |\n|---|---|---:|")
    for study in only or NOISE:
        words, make = NOISE[study]
        alarms = sum(mine(study, make(seed), allow_suspects=True).found for seed in range(trials))
        print(f"| `{study}` | {words} | {alarms} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["speed", "memory", "noise"])
    parser.add_argument("--trials", type=int, default=100, help="data sets for each study")
    parser.add_argument("--study", action="append", choices=NOISE, help="only these studies")
    chosen = parser.parse_args()
    {"speed": speed, "memory": memory, "noise": lambda: noise(chosen.trials, chosen.study)}[
        chosen.part
    ]()
