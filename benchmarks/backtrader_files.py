"""How many of other people's backtrader files run as they are, and with what equity.

    python benchmarks/backtrader_files.py PRICES OTHER_PRICES FOLDER ...

PRICES are daily files in backtrader's own CSV format, such as two of those in its datas/. Each file
under FOLDER that defines a strategy is run here without costs, and then in a plain Cerebro with the
settings that we took from it. This runs their code, so give it only files that you trust.
"""

import contextlib
import io
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import backtrader as bt
from markdown_table import show

from backtests import InputError, backtest
from backtests.store.tries import forget
from strategies.core.plugins.discovery import load_plugin
from strategies.core.plugins.source import seeded

DEFINES_ONE = re.compile(rb"^class (\w+)\((?:bt|backtrader)\.(?:Signal)?Strategy\)", re.MULTILINE)


def ours(spec, prices):
    """With a second feed if it asks for one. The costs that it sets itself stay."""
    options = {"quick": True, "adjusted": True, "jobs": 1, "margin_rate": 0}
    free = dict.fromkeys(("commission_bps", "slippage_bps", "borrow_rate"), 0)
    data = {"data0": prices[0]}
    try:
        result = backtest(spec, data, **options, **free)
    except InputError as error:
        if "more feeds" not in str(error):
            raise
        result = backtest(spec, data := data | {"data1": prices[1]}, **options, **free)
    overruled = " ".join(result.own_terms).replace("-", "_")
    if len(left := {name: 0 for name in free if name not in overruled}) < len(free):
        result = backtest(spec, data, **options, **left)
    return result, len(data)


def plain(spec, prices, cash):
    plugin, cerebro = load_plugin(spec), bt.Cerebro()
    for at, path in enumerate(prices):
        cerebro.adddata(bt.feeds.BacktraderCSVData(dataname=path, name=f"data{at}"))
    cerebro.broker.setcash(cash)
    plugin.set_up(cerebro, resamples=True)
    if cerebro.signals:
        cerebro.signal_strategy(plugin.strategy)
    else:
        cerebro.addstrategy(plugin.strategy, **plugin.params)
    with seeded(0, plugin.source.module().__random_states__):
        cerebro.run()
    return cerebro.broker.getvalue()


def outcome(spec, prices):
    forget()
    try:
        result, count = ours(spec, prices)
    except Exception as error:
        why = f"{type(error).__name__}: {error}"[:200]
        for count in (1, 2):
            with contextlib.suppress(Exception):
                plain(spec, prices[:count], 100_000)
                return "runs only in Cerebro", why
        return "runs in neither", why
    try:
        theirs = plain(spec, prices[:count], result.costs.cash)
    except Exception as error:
        return "runs only here", f"{type(error).__name__}: {error}"[:200]
    if abs(result.metrics.final_equity - theirs) < 0.005:
        return "equal", ""
    return "differs", f"{result.metrics.final_equity:,.2f} for {theirs:,.2f}"


if __name__ == "__main__":
    prices, rows = [str(Path(path).resolve()) for path in sys.argv[1:3]], []
    for folder in [Path(path).resolve() for path in sys.argv[3:]]:
        for path in sorted(folder.rglob("*.py")):
            if not (names := DEFINES_ONE.findall(path.read_bytes())):
                continue
            imported, places = set(sys.modules), list(sys.path)
            with (
                tempfile.TemporaryDirectory() as scratch,
                contextlib.chdir(scratch),
                contextlib.redirect_stdout(io.StringIO()),
            ):
                said, why = outcome(f"{path}:{names[-1].decode()}", prices)
            rows.append({"File": path.relative_to(folder), "Outcome": said, "Why": why})
            sys.path[:] = places  # each file's neighbours are its own
            for name in sys.modules.keys() - imported:
                if str(folder) in str(getattr(sys.modules[name], "__dict__", {}).get("__spec__")):
                    del sys.modules[name]
    show(row for row in rows if row["Outcome"] != "equal")
    print(dict(Counter(row["Outcome"] for row in rows)))
