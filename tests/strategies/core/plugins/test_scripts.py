"""Backtrader scripts and projects, as people keep them."""

import random
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest

from backtests import InputError, backtest
from feeds import simulate_bars
from strategies.core.plugins.discovery import load_plugin
from tests.helpers import in_new_process

BARS = simulate_bars(60)
HOLD = """
import backtrader as bt

class Hold(bt.Strategy):
    params = (("wait", 1), ("other", 0))

    def next(self):
        if len(self) == self.p.wait:
            self.buy({})
"""
JOB = """
import a_library_for_downloads
from pathlib import Path
Path("ran").touch()
CASH = 5 * 10_000
df = a_library_for_downloads.fetch("SPY")
cerebro = bt.Cerebro()
data = bt.feeds.PandasData(dataname=df)
cerebro.adddata(data, name="Mine")
cerebro.addstrategy(Hold, wait=5, other=len(df))
cerebro.broker.setcash(CASH)
cerebro.broker.setcommission(commission=0.001)
cerebro.broker.set_coc(True)
cerebro.addsizer(bt.sizers.FixedSize, stake=30)
if df.empty:
    cerebro.broker.set_slippage_perc(0.5)
print(cerebro.run()[0].analyzers)
cerebro.plot()
"""


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if name.startswith(("helpers_", "desk")):
            del sys.modules[name]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(dedent(text))
    return path


def run(path, **options):
    return backtest(path, BARS, quick=True, **options)


@pytest.mark.parametrize(
    "job",
    [
        JOB,
        "if __name__ == '__main__':" + indent(JOB, "    "),
        "import backtrader as bt\ndef main():" + indent(JOB, "    ") + "main()",
    ],
)
def test_a_script_gives_its_class_and_plain_settings_and_does_nothing_else(job):
    result = run(write("script.py", HOLD.format("") + job))
    assert not Path("ran").exists()
    assert (result.costs.cash, result.costs.commission_bps, result.costs.slippage_bps) == (
        5e4,
        10,
        3,
    )
    assert (result.trades.shares[0], result.trades.entry_date[0]) == (30, BARS.index[5])
    assert result.from_script[:2] == ["addstrategy(Hold, wait=5)", "setcash(5 * 10000)"]
    assert "addstrategy, set_coc, set_slippage_perc" in result.notes[0]
    typed = run("script.py", cash=1e4, sizer="fixed:2", params={"wait": 9})
    assert (typed.costs.cash, typed.trades.shares[0]) == (1e4, 2)
    assert typed.trades.entry_date[0] == BARS.index[9]


def test_a_class_keeps_the_scripts_globals_that_it_uses():
    uses = "self.getdatabyname('Mine'), size=SIZES['a'] + args.more + cerebro.broker.cash // 5e4"
    setup = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--more", default=10)
        args = parser.parse_args()
        SIZES = {}
        SIZES.update(a=100)
    """
    assert run(write("s.py", HOLD.format(uses) + dedent(setup) + JOB)).trades.shares[0] == 111
    with pytest.raises(InputError, match="It uses `df`"):
        run(write("s.py", HOLD.format("size=len(df)") + JOB))


def test_settings_that_disagree_are_not_guessed():
    job = "c = bt.Cerebro()\nc.broker.setcash(5000)\nc.run()\nc.broker.setcash(7000)\nc.run()"
    assert run(write("s.py", HOLD.format("") + job)).costs.cash == 100_000


def test_a_seed_in_the_file_is_kept():
    path = write(
        "s.py", HOLD.format("size=random.randint(1, 500)") + "import random\nrandom.seed(42)"
    )
    assert run(path).trades.shares[0] == random.Random(42).randint(1, 500)


def test_a_script_may_only_add_a_class_or_signals():
    write("helpers_one.py", HOLD.format("size=4"))
    start = "import backtrader as bt\ncerebro = bt.Cerebro()\n"
    added = "from helpers_one import Hold\ncerebro.addstrategy(Hold)\ncerebro.run()"
    assert run(write("main.py", start + added)).trades.shares[0] == 4
    signal = "cerebro.add_signal(bt.SIGNAL_LONGSHORT, bt.ind.Momentum, period=3)"
    assert set(run(write("main.py", start + signal)).trades.side) == {"long", "short"}


def test_a_sizer_from_a_file():
    sizer = """
        import backtrader as bt
        class Mine(bt.Sizer):
            params = (("shares", 7),)
            def _getsizing(self, *_):
                return self.p.shares
    """
    write("sizers.py", sizer), write("s.py", HOLD.format(""))
    for text, shares in (("", 7), (":Mine", 7), (":Mine:shares=9", 9)):
        assert run("s.py", sizer=f"sizers.py{text}").trades.shares[0] == shares
    with pytest.raises(InputError, match="has: Mine"):
        run("s.py", sizer="sizers.py:Other")


@pytest.mark.parametrize(
    "imports",
    [
        "from strategies.sma_cross import SIZE",
        "from strategies import SIZE, Trading",
        "from .sma_cross import SIZE",
        "from signals import SIZE",
        "from feeds.market import SIZE",
        "from desk.sizes import SIZE",
    ],
)
def test_a_project_may_use_our_names(imports):
    for path in ("strategies/sma_cross.py", "signals.py", "feeds/market.py", "desk/sizes.py"):
        write(f"project/{path}", "SIZE = 12")
    write("project/strategies/__init__.py", "from .sma_cross import SIZE")
    path = write("project/strategies/mine.py", imports + HOLD.format("size=SIZE"))
    assert run(path).trades.shares[0] == 12
    assert load_plugin("sma_cross").signal.fast and "project" not in sys.modules["signals"].__file__


def test_from_inside_such_a_project():
    write("strategies/__init__.py", "")
    write("strategies/base.py", HOLD.format("size=12"))
    write("strategies/mine.py", "from strategies.base import Hold\nclass Mine(Hold): pass")
    script = """
        import backtests
        from strategies.mine import Mine
        for one in (Mine, "mine"):
            print(backtests.backtest(one, "MSFT", end="2000-12-31", quick=True).trades.shares[0])
    """
    done = in_new_process(write("own.py", script))
    assert done.stdout.split() == ["12.0", "12.0"], done.stderr
