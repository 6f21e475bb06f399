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

pytestmark = pytest.mark.usefixtures("few_random_purchases")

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


def test_a_class_from_the_projects_own_strategies_package():
    write("desk/strategies/held.py", HOLD.format("size=12"))
    job = "from strategies.held import *\nc = bt.Cerebro()\nc.addstrategy(Hold)\nc.run()"
    assert run(write("desk/main.py", job)).trades.shares[0] == 12


START = "c = bt.Cerebro(); c.addstrategy(Hold)"


@pytest.mark.parametrize(
    "job",
    [
        f"if __name__ == '__main__':\n    SIZE['a'] = 7\n    {START}; c.run()",
        f"if __name__ == '__main__':\n    SIZE = dict(a=7)\n    {START}; c.run()",
        f"def configure():\n    SIZE['a'] = 7\nconfigure()\n{START}; c.run()",
        f"def main():\n    global SIZE\n    SIZE = dict(a=7)\n    {START}; c.run()\nmain()",
        f"def main():\n    SIZE['a'] = 7\n    {START}; c.run()\n    SIZE.clear()\nmain()",
        f"SIZE['a'] = 7\n{START}; c.run()\nSIZE = dict(a=9)\nSIZE.clear()",
        "class Own(bt.Cerebro): pass\nSIZE['a'] = 7\nc = Own(); c.run(); 1 / 0",
    ],
)
def test_a_global_has_the_value_that_it_has_in_the_scripts_backtest(job):
    path = write("s.py", "SIZE = dict(a=3)" + HOLD.format("size=SIZE['a']") + job)
    assert run(path).trades.shares[0] == 7


@pytest.mark.parametrize(
    ("job", "cash"),
    [
        (f"def unused(c):\n    c.broker.setcash(5000)\n{START}; c.run()", 100_000),
        (f"def fund(c):\n    c.broker.setcash(5000)\n{START}; fund(c); c.run()", 5000),
        (f"def main():\n    {START}; c.broker.setcash(5000); c.run()", 5000),
        (f"def a():\n    def b():\n        {START}; c.broker.setcash(5000)\n    b()\na()", 5000),
        (f"class A:\n    def go(self):\n        {START}; c.broker.setcash(5000)\nA().go()", 5000),
    ],
)
def test_settings_are_taken_from_the_functions_that_are_called(job, cash):
    assert run(write("s.py", HOLD.format("") + job)).costs.cash == cash


@pytest.mark.parametrize(
    ("job", "named"),
    [
        ("P = dict(wait=5); P['wait'] = 9\nc = bt.Cerebro(); c.addstrategy(Hold, **P)", "addstr"),
        ("c = bt.Cerebro(); c.addstrategy(Hold, wait=5); c.addstrategy(Hold, wait=9)", "addstr"),
        (f"{START}; c.broker.p.slip_perc = 0.1", "broker.p.slip_perc"),
        (f"{START}; c.broker = bt.brokers.BrokerBack(cash=5)", "BrokerBack"),
        (f"def fund(c):\n    c.broker.setcash(5000)\n{START}\nif c: fund(c)", "setcash"),
        (f"def main(n=2):\n    global SIZE\n    SIZE = n\n    {START}\nmain()", "value of SIZE"),
        ("from pathlib import Path\nPath.touch(Hold)", "touch"),
    ],
)
def test_what_is_not_plain_is_named(job, named):
    result = run(write("s.py", "SIZE = 3" + HOLD.format("size=SIZE") + job))
    assert named in result.notes[0] and result.trades.entry_date[0] == BARS.index[1]


def test_a_cerebros_timer_a_positional_argument_and_a_feeds_own_name():
    script = """
        import backtrader as bt
        class Timed(bt.Strategy):
            def __init__(self, size=1):
                self.size = size
            def notify_timer(self, *_):
                self.order_target_size("ES", self.size)
        c = bt.Cerebro()
        c.adddata(bt.feeds.PandasData(dataname=None, name="ES"))
        c.addstrategy(Timed, 6)
        c.add_timer(when=bt.timer.SESSION_END, strats=True)
    """
    assert run(write("s.py", script)).trades.shares[0] == 6


def test_reruns_leave_a_file_that_stays_open_and_one_that_is_removed():
    script = """
        import backtrader as bt, csv, os
        out = open("open.txt", "w", buffering=1)
        rows = csv.writer(out)
        class Logs(bt.Strategy):
            def start(self):
                if os.path.exists("last.txt"):
                    os.remove("last.txt")
            def next(self):
                self.order_target_size(target=len(self) % 2)
                out.write("a"), rows.writerow("b")
            def stop(self):
                out.close()
                with open("last.txt", "w") as file:
                    file.write("done")
    """
    run(write("s.py", script), contribute="100/month")
    assert Path("open.txt").read_text().split() == ["ab"] * len(BARS)
    assert Path("last.txt").read_text() == "done"
