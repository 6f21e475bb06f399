import pickle
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from backtests import InputError, backtest, list_strategies
from feeds import simulate_bars
from signals import Signal, Vote
from strategies import SignalStrategy, Trading
from strategies.core.plugins.discovery import load_plugin
from tests.helpers import in_new_process

pytestmark = pytest.mark.usefixtures("few_random_purchases")

EXAMPLES = Path(__file__).parents[4] / "examples"
RULE = (EXAMPLES / "above_trend.py").read_text()


def write(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)
    return path


def test_a_file_in_the_working_folders_strategies_is_found_and_a_broken_one_hides_nothing(cli):
    write("strategies/mine.py", RULE)
    write("strategies/broken.py", "import no_such_library")
    listed = {entry.name: entry for entry in list_strategies()}
    assert [(p.name, p.default) for p in listed["mine"].parameters] == [("window", 200)]
    assert "no_such_library" in listed["broken"].problem
    assert listed["bias_tree"].problem is None
    assert "window=200" in cli("list").out

    broken, missing = (
        cli("run", "--strategy", name, "--ticker", "MSFT") for name in ("broken", "mien")
    )
    assert (
        broken.status == 1 and 'broken.py", line 1' in broken.err and "runner.py" not in broken.err
    )
    assert missing.status == 2 and "Did you mean 'mine'?" in missing.err


def test_a_name_clash_is_reported():
    write("strategies/bias_tree.py", RULE)
    with pytest.raises(InputError, match=r"built in and strategies.bias_tree\.py"):
        load_plugin("bias_tree")
    assert load_plugin("strategies/bias_tree.py").signal.window == 200


def test_an_installed_package_adds_a_strategy(tmp_path, monkeypatch):
    package = EXAMPLES / "plugin_package"
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    ((group, points),) = project["entry-points"].items()
    shutil.copy(package / "breakout_strategy.py", tmp_path)
    info = tmp_path / "breakout_strategy-1.0.dist-info"
    write(info / "METADATA", f"Name: {project['name']}\n")
    write(info / "entry_points.txt", f"[{group}]\nbreakout = {points['breakout']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert backtest("breakout", "MSFT", quick=True, engine="compiled").metrics.trades > 10


def test_a_file_with_several_classes_needs_one_named():
    write("two.py", RULE + "\n\nclass Short(AboveTrend):\n    window: int = 5\n")
    with pytest.raises(InputError, match=r"two\.py:AboveTrend"):
        load_plugin("two.py")
    assert load_plugin("two.py:Short").signal.window == 5


def test_a_file_saved_on_windows_loads():
    Path("my rule.py").write_bytes(RULE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_plugin("my rule.py").signal.window == 200


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("window: int = 200", "window = 200", "write `window: int = 200`"),
        ("window: int = 200", "window: int", "'window' needs a value"),
        ("def generate", "def generat", "needs a method `generate"),
        ("return (", "(", "returned None"),
        ("(bars.close > average).where(average.notna())", "bars.close", "weight from -1 to 1"),
        ("(bars.close > average).where(average.notna())", "[1, 0]", "one value for each row"),
        ("(bars.close > average).where(average.notna())", "average * float('nan')", "only NaN"),
        ("= 200", "= 4000", "3,270 bars; mine needs at least 4,001"),
        ("(Signal)", "", "defines no Signal"),
    ],
)
def test_a_mistake_in_a_plugin_gets_a_short_message(cli, old, new, message):
    outcome = cli("run", "--strategy", write("mine.py", RULE.replace(old, new)), "--ticker", "MSFT")
    assert outcome.status == 2 and message in outcome.err and "Traceback" not in outcome.err


@pytest.mark.parametrize("path", ["signals.py", "feeds.py", "strategies/__init__.py"])
def test_a_file_with_the_name_of_our_package_hides_nothing(path):
    write(path, "raise ValueError('this is for the project itself')")
    arguments = "--strategy", "sma_cross", "--ticker", "MSFT", "--quick"
    assert "Total return" in in_new_process("-m", "backtests.run", *arguments).stdout


@pytest.mark.parametrize("kind", ["rule", "setup", "model", "ranking", "universe", "backtrader"])
def test_a_new_plugin_runs_unedited_and_is_never_overwritten(cli, kind):
    suggested = cli("new", "my_idea", "--kind", kind).out.split("backtests ")[1].split()
    assert cli(*suggested, "--quick", "--out", "out").status == 0
    assert len(Path("out/trades.csv").read_text().splitlines()) > 10
    write("strategies/my_idea.py", "# mine")
    assert cli("new", "my_idea").status == 2
    assert Path("strategies/my_idea.py").read_text() == "# mine"


@pytest.mark.parametrize("name", ["bias_tree", "../up", "1st", "_hidden"])
def test_new_refuses_a_name_that_could_not_be_run(cli, name):
    assert cli("new", name).status == 2 and not list(Path().iterdir())


def test_parameters_by_bare_name_path_and_text():
    plugin = load_plugin("vote").with_params(
        {"voters": "sma_cross,bias_tree", "voters.0.fast": "7", "trading.size": "0.5"}
        | {"train_bars": "none", "allow_short": "true"}
    )
    assert (plugin.signal.voters[0].fast, plugin.signal.voters[1].train_bars) == (7, None)
    assert plugin.trading == Trading(size=0.5, allow_short=True)
    assert plugin.with_seed(4).signal.voters[1].seed == 4


def test_a_name_in_both_signal_and_trading_needs_its_path():
    class Sized(Signal):
        size: int = 3

    with pytest.raises(InputError, match=r"signal\.size or trading\.size"):
        load_plugin(Sized).with_params({"size": 1})
    with pytest.raises(ValidationError):
        Sized(sise=1)
    with pytest.raises(ValidationError):
        Sized().size = 1


def test_a_plugin_travels_as_source_to_a_process_without_its_file():
    plugin = load_plugin(write("mine.py", RULE)).with_params({"window": 7})
    Path("plugin.pickle").write_bytes(pickle.dumps(plugin))
    Path("mine.py").unlink()
    code = "import pickle; print(pickle.load(open('plugin.pickle', 'rb')).signal)"
    assert in_new_process("-c", code).stdout.strip() == "window=7"


def test_a_vote_by_hand():
    class Says(Signal):
        says: list

        def generate(self, bars):
            return self.says

    ballots = [[np.nan, 1, 1, -1, 0], [1, 1, 0, -1, 0], [1, 0, -1, 1, 0.5]]
    voters, bars = [Says(says=says) for says in ballots], simulate_bars(5)
    np.testing.assert_array_equal(Vote(voters=voters).generate(bars), [np.nan, 1, 0, -1, 0])
    np.testing.assert_array_equal(
        Vote(voters=voters, needed=1).generate(bars), [np.nan, 1, 0, 0, 1]
    )


def test_trading_rules_in_the_wrong_place_are_not_ignored():
    class OnTheSignal(Signal):
        trading: Trading = Trading(stop_loss=0.02)

    class Loose(SignalStrategy):
        signal = Signal()
        stop_loss = 0.02

    for misplaced in (OnTheSignal, Loose):
        with pytest.raises(InputError, match="would be ignored"):
            load_plugin(misplaced)


def test_a_plugins_fingerprint_covers_the_neighbours_that_it_imports():
    write("my_threshold.py", "LEVEL = 1")
    before = load_plugin(write("mine.py", "import my_threshold\n" + RULE)).source_sha256
    write("my_threshold.py", "LEVEL = 2")
    assert load_plugin("mine.py").source_sha256 != before
