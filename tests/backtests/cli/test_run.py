import errno
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

from backtests import InputError, backtest, list_runs
from backtests.api.results import Result
from backtests.store.runs import read_record
from feeds import load_market, simulate_bars
from tests.helpers import in_new_process

STORED = Path(__file__).parents[1] / "store" / "stored"
EXAMPLES = Path(__file__).parents[3] / "examples"
QUICK = ("run", "--strategy", "sma_cross", "--ticker", "MSFT", "--quick", "--engine", "compiled")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_headline_command_twice_gives_the_same_files(cli):
    arguments = ("--strategy", "bias_tree", "--ticker", "MSFT")
    outcome = in_new_process("-m", "backtests.run", *arguments)
    assert outcome.returncode == 0 and "Warning" not in outcome.stderr
    assert "bundled sample" in outcome.stdout and "\x1b" not in outcome.stdout
    (folder,) = Path("runs").iterdir()
    assert cli("run", *arguments, "--jobs", 1, "--out", "again").status == 0
    assert contents(folder) == contents("again")

    record = json.loads((folder / "result.json").read_text(), parse_constant=pytest.fail)
    assert (record["format"], record["engine"]) == (2, "backtrader")
    assert record["random_purchase"]["runs"] == 10_000 and 0 < record["luck"]["p_value"] <= 1
    equity, trades, signals = (
        pd.read_csv(folder / f"{n}.csv") for n in ("equity", "trades", "signals")
    )
    assert list(equity) == ["date", "strategy", "buy_and_hold"]
    assert ",".join(trades) == (
        "ticker,side,entry_date,entry_price,exit_date,exit_price,shares,pnl,return,exit_reason,stop_price,"
        "best_excursion,worst_excursion,entry_reason"
    )
    assert (list(signals), len(signals)) == (["date", "MSFT"], record["data"]["bars"])
    assert equity.date[0] == record["window"]["start"] == signals.dropna().date.iloc[0]
    assert equity.strategy.iloc[-1] == approx(record["metrics"]["final_equity"])
    assert trades.pnl.sum() == approx(record["metrics"]["final_equity"] - 100_000)
    assert {"report.html", "rules.md"} < set(contents(folder))


@pytest.mark.parametrize("ticker", ["MSFT", "INTC", "IBM"])
def test_it_runs_on_a_yahoo_file(cli, real_data, ticker):
    path = real_data / "daily" / f"{ticker}.csv"
    record = json.loads(
        cli("run", "--strategy", "bias_tree", "--data", path, "--quick", "--json").out
    )
    assert record["data"]["tickers"] == [ticker] and record["metrics"]["trades"] > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--strategy bias_tre --ticker MSFT", "Did you mean 'bias_tree'?"),
        ("--strategy bias_tree --ticker MSFY", "Did you mean 'MSFT'?"),
        ("--strategy sma_cross --ticker MSFT --param fsat=3", "Did you mean 'fast'?"),
        ("--strategy sma_cross --ticker MSFT --param fast=soon", "fast=soon"),
        ("--strategy sma_cross --ticker MSFT --param stop_loss=8", "less than 1"),
        ("--strategy sma_cross --ticker MSFT --param fast", "NAME=VALUE"),
        ("--strategy sma_cross --data nowhere.csv", "nowhere.csv"),
        ("--strategy nowhere.py --ticker MSFT", "no file nowhere.py"),
        ("--strategy bias_tree --ticker FB", "196 bars; bias_tree needs at least 251"),
        ("--strategy sma_cross --ticker MSFT --start 2010-01-01 --end 2005-01-01", "--start"),
        ("--strategy sma_cross --ticker MSFT --start 2013-03-01", "earlier --start"),
        ("--strategy sma_cross --ticker MSFT --cash 0", "--cash"),
        ("--strategy sma_cross --ticker MSFT --slippage-bps nan", "--slippage-bps"),
        ("--strategy sma_cross --ticker MSFT --cash-rate 5", "0.03"),
        ("--strategy sma_cross --ticker MSFT --engine fast", "compiled"),
        ("--strategy sma_cross --ticker MSFT --benchmark GOOG", "2004-08-19"),
        ("--strategy sma_cross --ticker MSFT --sizer fixed:1", "size=0.5"),
        ("--strategy sma_cross", "--ticker"),
        ("--ticker MSFT", "--strategy"),
        ("--from nowhere", "backtests runs"),
    ],
)
def test_bad_input_is_status_2_with_a_short_message_and_no_folder(cli, arguments, message):
    outcome = cli("run", *arguments.split())
    assert outcome.status == 2 and message in outcome.err
    assert len(outcome.err) < 400 and not list(Path().iterdir())


def test_look_ahead_is_status_3_with_no_figures(cli):
    rule = (EXAMPLES / "above_trend.py").read_text()
    Path("cheat.py").write_text(rule.replace("(bars.close >", "(bars.close.shift(-1) >"))
    outcome = cli("run", "--strategy", "cheat.py", "--ticker", "MSFT", "--quick")
    assert (outcome.status, outcome.out) == (3, "") and not Path("runs").exists()


def test_json_is_alone_on_stdout_even_if_the_plugin_prints(cli):
    rule = (EXAMPLES / "above_trend.py").read_text()
    Path("talks.py").write_text(rule.replace("average = ", "print('hello'); average = "))
    outcome = cli(
        "run", "--strategy", "talks.py", "--ticker", "MSFT", "--quick", "--json", "--out", "o"
    )
    assert json.loads(outcome.out) == json.loads(Path("o/result.json").read_text())
    assert outcome.err.count("hello") == 1


def test_out_replaces_an_earlier_run_but_nothing_of_the_users(cli):
    assert (
        cli(*QUICK, "--out", "out").status == cli(*QUICK, "--out", "out", "--seed", 1).status == 0
    )
    Path("out/notes.txt").write_text("mine")
    before = contents("out")
    outcome = cli(*QUICK, "--out", "out")
    assert outcome.status == 2 and "notes.txt" in outcome.err and contents("out") == before
    assert cli(*QUICK, "--out", "out/notes.txt/deeper").status == 2


def test_a_failure_while_writing_leaves_the_earlier_folder_whole(monkeypatch):
    result = backtest("sma_cross", "MSFT", quick=True, engine="compiled")
    before = contents(result.save("out"))

    def fills_the_disk(table, path):
        path.write_text("date,")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("backtests.store.folders.write_csv", fills_the_disk)
    with pytest.raises(InputError, match="Cannot write out: No space left"):
        result.save("out")
    assert contents("out") == before and list(Path().iterdir()) == [Path("out")]


def test_a_ticker_that_looks_like_a_formula_stays_text():
    folder = backtest("buy_and_hold", {"=1+1": simulate_bars(30)}, quick=True).save("out")
    assert (folder / "signals.csv").read_text().startswith("date,'=1+1\n")
    assert pd.read_csv(folder / "trades.csv").ticker[0] == "'=1+1"


def test_from_repeats_a_run_or_says_what_changed(cli):
    shutil.copy(EXAMPLES / "above_trend.py", "mine.py")
    load_market("IBM").bars().to_csv("prices.csv")
    arguments = (
        "--strategy",
        "mine.py",
        "--data",
        "prices.csv",
        "--param",
        "window=30",
        "--lot",
        5,
    )
    cli("run", *arguments, "--quick", "--engine", "compiled", "--out", "first")
    assert "Same as first" in cli("run", "--from", "first", "--out", "second").err
    assert contents("first")["trades.csv"] == contents("second")["trades.csv"]

    cli(*read_record("first").origin.command.split()[1:], "--out", "third")
    assert contents("first") == contents("third")

    Path("mine.py").write_text(Path("mine.py").read_text() + "# edited\n")
    load_market("IBM", end="2012-01-01").bars().to_csv("prices.csv")
    assert re.search("data changed.*source changed", cli("run", "--from", "first").err)


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    return whole == part


@pytest.mark.parametrize("folder", sorted(STORED.glob("run-*")), ids=str)
def test_a_stored_run_of_every_format_opens_whole_and_repeats(cli, folder):
    stored = json.loads((folder / "result.json").read_text())
    assert holds(json.loads(read_record(folder).model_dump_json()), stored)
    assert list_runs(folder)[0].verdict == stored["verdict"]
    repeated = json.loads(cli("run", "--from", folder, "--json").out)
    assert {name: repeated["metrics"][name] for name in stored["metrics"]} == approx(
        stored["metrics"]
    )


def test_a_benchmark_and_a_file_of_rates():
    Path("rates.csv").write_text("date,rate\n1999-01-01,4.0\n2030-01-01,9.0\n")
    options = {"quick": True, "engine": "compiled"}
    result = backtest("sma_cross", "MSFT", benchmark="IBM", cash_rate="rates.csv", **options)
    held = backtest("buy_and_hold", "IBM", start=result.window.start, cash_rate=0.04, **options)
    assert dict(result.benchmark.metrics) == approx(dict(held.metrics))
    assert result.costs.cash_rate == approx(0.04)


def test_python_callers_get_the_same_checks_and_write_nothing():
    with pytest.raises(InputError, match="Did you mean 'slippage_bps'"):
        backtest("sma_cross", "MSFT", slipage_bps=1)
    result = backtest("sma_cross", "MSFT,IBM", quick=True, engine="compiled")
    assert result.metrics["sharpe"] == result.metrics.sharpe
    assert any("survivors" in note for note in result.notes) and not list(Path().iterdir())


def test_help_imports_nothing_heavy():
    outcome = in_new_process("-X", "importtime", "-m", "backtests.run", "--help")
    imported = {line.split("|")[-1].strip() for line in outcome.stderr.splitlines()}
    assert "Example" in outcome.stdout and "typer" in imported
    assert not imported & {"numpy", "pandas", "numba", "backtrader", "matplotlib"}


def test_rates_that_could_be_percent_or_fractions(cli):
    def rate(heading, value):
        Path("rates.csv").write_text(f"date,{heading}\n1999-01-01,{value}\n1999-02-01,{value}\n")
        outcome = cli(*QUICK, "--cash-rate", "rates.csv", "--json", "--out", "out")
        return outcome.err if outcome.status else json.loads(outcome.out)["costs"]["cash_rate"]

    assert rate("DTB3", 0.15) == rate("rate %", 0.15) == approx(0.0015)
    assert rate("rate", 0.03) == approx(0.03)
    assert "0.3% or 30%" in rate("rate", 0.3)


def test_a_run_repeats_from_another_folder_and_with_its_luck_test(cli, monkeypatch):
    load_market("IBM").bars().to_csv("ibm.csv")
    options = {
        "extra": ["ibm=ibm.csv:0d"],
        "benchmark": "ibm.csv",
        "start": pd.Timestamp(2008, 1, 2),
    }
    folder = (
        backtest("sma_cross", "MSFT", quick=True, params={"slow": 50}, **options)
        .save("r")
        .resolve()
    )
    monkeypatch.chdir(folder)
    assert "Same as" in cli("run", "--from", folder, "--out", "../again").err
    monkeypatch.setattr(Result, "save", lambda self, folder, *_: folder)
    assert json.loads(cli("run", "--from", folder, "--no-quick", "--json", "--jobs", 1).out)[
        "luck"
    ]["reruns"]


def test_stored_sweeps_and_comparisons_are_listed_and_count_as_tries(cli):
    shutil.copytree(STORED, "runs")
    assert {run.kind for run in list_runs()} == {"run", "sweep", "compare"}
    arguments = ("--strategy", "sma_cross", "--ticker", "MSFT", "--end", "2000-09-30", "--quick")
    out = cli("run", *arguments, "--param", "fast=2", "--param", "slow=5", "--json").out
    assert json.loads(out)["tuning"]["configurations"] == 4  # their three, and this one


def test_a_run_from_when_long_only_was_the_default_stays_long_only(cli):
    record = json.loads((STORED / "run-format-1" / "result.json").read_text())
    Path("mine.py").write_text(
        "from strategies.sma_cross import SmaCross\nclass Mine(SmaCross): ..."
    )
    record["origin"]["strategy"] = "mine.py"
    Path("result.json").write_text(json.dumps(record))
    repeated = json.loads(cli("run", "--from", "result.json", "--json").out)
    assert repeated["metrics"]["total_return"] == approx(record["metrics"]["total_return"])
