"""Our speed beside the peers', on the same work and cores. Results must agree before they count.

    pip install -e '.[bench]'
    python benchmarks/speed.py [ROW ...] [--plain-script SCRIPT]

SCRIPT is a hand-written baseline for the whole command, run as `SCRIPT PRICES.csv OUT.html`.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from markdown_table import show
from sklearn.tree import DecisionTreeClassifier

import backtests
import feeds
from backtests.core.settings import Settings
from backtests.evidence import random_purchase
from backtests.evidence.luck import LuckTest
from backtests.running.preparation import prepare
from backtests.workers import Workers
from signals import Model, Signal, UniverseSignal
from strategies.core.plugins.discovery import load_plugin

COSTS = {"cash": peers.CASH, "commission_bps": peers.FEE * 1e4, "slippage_bps": 0}
MODELS = ("bias_tree", "filter_tree", "bp_net", "fuzzy_ts", "mmdr")
HEADLINE = ("-m", "backtests.run", "--strategy", "bias_tree", "--ticker", "MSFT", "--offline")


def gapless(bars, tickers=1, **options):
    """Some peers size at the close and some at the fill. Without gaps that is the same rule."""
    market = feeds.simulate_market(bars, tickers, seed=7, **options)
    market.open[1:] = market.close[:-1]
    np.maximum(market.high, market.open, out=market.high)
    np.minimum(market.low, market.open, out=market.low)
    return market


def crossings(bars, pairs):
    """Flat at the end, since the peers value an open trade in different ways."""
    averages = {n: bars.close.rolling(n).mean().to_numpy() for n in np.unique(pairs)}
    held = np.array([averages[fast] > averages[slow] for fast, slow in pairs]).T
    held[-3:] = False
    return held


def clocks():
    """Wall time, and the CPU time of this process and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = time.process_time() + children.ru_utime + children.ru_stime
    return np.array([time.perf_counter(), cpu])


def timed(work, repeats=5):
    """The best wall and CPU times after one run to warm up, and the answer."""
    started = time.perf_counter()
    answer, times = work(), []
    for _ in range(repeats if time.perf_counter() - started < 12 else 1):
        before = clocks()
        work()
        times.append(clocks() - before)
    return np.min(times, axis=0), answer


def row(label, ours, others, tolerance=1e-6):
    """`tolerance` is relative, and None where the answers differ in kind."""
    own, expected = timed(ours)
    times = {}
    for name, work in others.items():
        times[name], answer = timed(work)
        if tolerance is not None:
            np.testing.assert_allclose(answer, expected, tolerance, err_msg=f"{label}: {name}")
    return figures(label, own, times)


def figures(label, own, others):
    ranked = sorted(others.items(), key=lambda other: other[1][0])
    wall, cpu = np.min(list(others.values()), axis=0) / own
    return {
        "Work": label,
        "Ours": f"{own[0]:.3g} s",
        "Others": ", ".join(f"{name} {times[0]:.3g} s" for name, times in ranked),
        "Ratio": f"{wall:.2f}x" if wall < 3 else f"{wall:.1f}x",
        "In CPU time": f"{cpu:.1f}x",
    }


class Given(Signal):
    held: np.ndarray

    def generate(self, bars):
        return self.held[: len(bars)]


def runner(signal, market, **options):
    pipeline, _ = prepare(signal, market, Settings.checked(COSTS | options))
    return lambda: pipeline(market, spread=Workers().map).account


def random_purchases():
    market = gapless(5000)
    bars = market.bars()
    account = runner(Given(held=crossings(bars, [(5, 30)])[:, 0]), market)()
    blocks = random_purchase.blocks_of(account)
    # The peers are handed the same placements ready made. We pay for drawing them.
    steps, free = np.zeros((len(bars) + 1, 10_000), np.int8), len(bars) - 1 - blocks.length.sum()
    for first in range(0, 10_000, 250):
        draws = random_purchase.draw(blocks, free, np.random.default_rng([0, first]), 250)
        lengths, runs = blocks.length[draws.order], first + np.arange(250)[:, None]
        ends = lengths.cumsum(axis=1) + draws.idle
        steps[ends - lengths, runs], steps[ends, runs] = 1, -1
    held = steps.cumsum(axis=0, dtype=np.int8)[:-1] > 0

    def ours():
        return 1 + random_purchase.random_purchases(account, threads=Workers().cores).returns

    others = {
        "raptorbt": peers.raptorbt_many(bars, held),
        "vectorbt": peers.vectorbt_many(bars, held),
    }
    # raptorbt charges a fee on the rare trade that is still open at the end.
    yield row("10,000 random purchases, 5,000 bars", ours, others, tolerance=2 * peers.FEE)


def many_signals():
    market = gapless(5000)
    bars, grid = market.bars(), {"fast": range(2, 42), "slow": range(50, 300, 10)}
    held = crossings(bars, list(product(*grid.values())))
    others = {
        "raptorbt": peers.raptorbt_many(bars, held),
        "vectorbt": peers.vectorbt_many(bars, held),
    }

    def given():
        return 1 + backtests.score_signals(held, market, **COSTS).total_return.to_numpy()

    yield row("1,000 given signals, 5,000 bars, three metrics each", given, others)

    def sweep():
        return backtests.sweep("sma_cross", market, params=grid, quick=True, **COSTS)

    swept = sweep()
    start = bars.index.get_loc(pd.Timestamp(swept.search.window.start))
    signs = np.array(
        [
            bars.close.rolling(f).mean() > bars.close.rolling(s).mean()
            for f, s in product(*grid.values())
        ]
    )
    others = {"raptorbt, given the signals": peers.raptorbt_many(bars[start:], signs.T[start:])}
    yield row(
        "`sweep(quick=True)` of 1,000 `sma_cross` combinations, signals included",
        lambda: 1 + sweep().table.sort_values(["fast", "slow"]).total_return.to_numpy(),
        others, tolerance=2 * peers.FEE,
    )  # fmt: skip


def one_signal():
    for count, options in (
        (1_000_000, {"freq": "min", "drift": 0, "volatility": 0.001}),
        (5000, {}),
    ):
        market = gapless(count, **options)
        bars = market.bars()
        held = crossings(bars, [(20, 100)])[:, 0]
        others = {
            "raptorbt": peers.raptorbt_one(bars, held),
            "vectorbt": peers.vectorbt_one(bars, held),
        }
        if count == 5000:
            others["backtesting.py"] = peers.backtesting_py_one(bars, held)
            others["pybroker"] = peers.pybroker_one(bars, held)

        def ours(held=held, market=market):
            traded = backtests.trade_signal(held, market, **COSTS)
            return traded.equity.iloc[-1] / peers.CASH

        yield row(f"One given signal, {count:,} bars, with trades and equity", ours, others)

    in_backtrader = runner(Given(held=held), market, engine="backtrader")
    yield row(
        "One run in backtrader, 5,000 bars",
        lambda: in_backtrader().equity[-1] / peers.CASH,
        {"plain backtrader": peers.backtrader_one(bars, held)},
    )


class Tree(Model):
    def features(self, bars):
        return pd.DataFrame({f"r{n}": bars.close.pct_change(n).fillna(0) for n in range(1, 11)})

    def label(self, bars):
        return np.sign(bars.close.shift(-1) - bars.close)

    def fit(self, X, y):
        return DecisionTreeClassifier(max_depth=4, random_state=0).fit(X.to_numpy(), y.to_numpy())

    def decide(self, fitted, X):
        return fitted.predict(X.to_numpy()) > 0


def walk_forward():
    market, size = gapless(5000, 20), 0.5  # half invested, so that no order waits for cash
    theirs, (first, train, test) = peers.pybroker_walk_forward(market, Tree(), 20, size / 20)
    model = Tree(min_train_bars=first + 1, train_bars=train + 1, refit_bars=test)
    run = runner(model, market, commission_bps=0, params={"size": size}, engine="compiled")
    yield row(
        "Walk-forward tree: 20 tickers x 5,000 bars, 10 features, 20 refits",
        lambda: run().equity[-1] / peers.CASH, {"pybroker, given the features": theirs},
    )  # fmt: skip


class EqualMonthly(UniverseSignal):
    def generate(self, panel):
        return 0 * panel.close.resample("ME").last() + 1 / panel.close.shape[1]


def portfolios():
    market, size = gapless(5040, 500), 0.5  # half invested, so that no order waits for cash
    slots = load_plugin(Path(__file__).parents[1] / "examples" / "recipes" / "rsi2.py")
    works = {
        "RSI-2 with ten slots": (slots, {"size": size}, "pybroker, given the indicators"),
        "Monthly rebalance": (EqualMonthly, {}, "bt"),
    }
    theirs = (
        peers.pybroker_slots(market, slots.signal, 10, size / 10),
        peers.bt_monthly(market.panel().close),
    )
    for (label, (strategy, params, peer)), other in zip(works.items(), theirs, strict=True):
        options = {"commission_bps": 0, "params": params}
        run = runner(strategy, market, **options)

        def stage(run=run):
            account = run()
            account.trade_table()
            return account.equity[-1] / peers.CASH

        def whole(strategy=strategy, options=options):
            result = backtests.backtest(strategy, market, quick=True, **COSTS | options)
            return result.metrics.final_equity / peers.CASH

        (times, answer), label = timed(other), f"{label}, 500 tickers x 5,040 bars"
        for ours, name in (
            (stage, label),
            (whole, "The same as `backtest(quick=True)`"),
        ):
            own, expected = timed(ours, 2)
            np.testing.assert_allclose(answer, expected, 1e-8, err_msg=label)
            yield figures(name, own, {peer: times})


def command(plain_script):
    if plain_script is None:
        print("The whole command is timed only with --plain-script.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as folder:

        def process(*arguments):
            line = [sys.executable, *map(str, arguments)]
            return lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True)

        bars = feeds.load_market("MSFT", offline=True).bars().rename(columns=str.title)
        bars.assign(**{"Adj Close": bars.Close}).to_csv(Path(folder, "MSFT.csv"))
        others = {"plain script": process(plain_script.resolve(), "MSFT.csv", "sheet.html")}
        yield row(
            "The headline command with `--quick`", process(*HEADLINE, "--quick"), others, None
        )
        yield row("The whole headline command", process(*HEADLINE), others, None)


def luck():
    for name in MODELS:
        pipeline, market = prepare(
            name, "MSFT", Settings.checked({"engine": "compiled", "offline": True})
        )
        account = pipeline(market).account
        one_core = LuckTest(pipeline, reruns=20, enough_matches=200)
        twenty, _ = timed(partial(one_core, account), 1)
        before = clocks()
        LuckTest(pipeline, workers=Workers(), enough_matches=200)(account)
        serial = {"199 passes on one core": twenty / 20 * 199}
        line = figures(f"Luck test at 199 reruns, `{name}`", clocks() - before, serial)
        yield line | {"In CPU time": ""}  # the same work, only shared out


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", help="random, many, one, walk, portfolios, command, luck"
    )
    parser.add_argument("--plain-script", type=Path)
    arguments = parser.parse_args()
    groups = {
        "random": random_purchases,
        "many": many_signals,
        "one": one_signal,
        "walk": walk_forward,
        "portfolios": portfolios,
        "command": lambda: command(arguments.plain_script),
        "luck": luck,
    }
    show(line for name in arguments.rows or groups for line in groups[name]())


if __name__ == "__main__":
    main()
