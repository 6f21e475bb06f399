"""An option has its effect in every function that takes it, and the others refuse it."""

import os

import pandas as pd
import pytest

from backtests import InputError, backtest, compare, next_order, score_signals
from feeds import simulate_bars, simulate_market
from tests.helpers import in_new_process


def test_one_job_starts_no_process(monkeypatch):
    def refuse(*given, **options):
        pytest.fail("a worker was started")

    monkeypatch.setattr("backtests.workers.local.on_processes", refuse)
    monkeypatch.setattr("backtests.workers.local.WORTH_SECONDS", {"fork": 0, "spawn": 0})
    monkeypatch.setattr("backtests.workers.workers._TRIAL_SECONDS", 0)
    market = simulate_market(400, 4)
    assert next_order("bias_tree", market, end=market.index[-1], jobs=1).orders
    compare(["bias_tree", "sma_cross"], market, jobs=1, quick=True).save("out")


def test_the_date_format_serves_a_benchmark_and_a_file_of_rates():
    months = pd.date_range("2000-01-01", periods=12, freq="MS")
    bars = simulate_bars(12).set_axis(months).rename_axis("date")
    bars.to_csv("own.csv", date_format="%d/%m/%Y")
    other = pd.DataFrame({"close": range(100, 112), "rate": 0.03}, bars.index)
    for name in other:
        other[[name]].to_csv(f"{name}.csv", date_format="%d/%m/%Y")
    options = {"benchmark": "close.csv", "cash_rate": "rate.csv", "date_format": "%d/%m/%Y"}
    result = backtest("buy_and_hold", "own.csv", quick=True, **options)
    held = 0.9995 * 111 / 101 + 0.0025  # after costs, with the first month's interest
    assert result.benchmark.metrics.total_return == pytest.approx(held - 1, abs=1e-4)
    assert result.costs.cash_rate == pytest.approx(0.03, abs=1e-3)


@pytest.mark.parametrize("option", [{"reruns": 99}, {"benchmark": "IBM"}, {"engine": "backtrader"}])
def test_scoring_refuses_what_it_would_ignore(option):
    bars = simulate_bars(50)
    with pytest.raises(InputError, match=f"no option '{next(iter(option))}'"):
        score_signals(bars[["close"]] > 0, bars, **option)


@pytest.mark.parametrize("engine", ["compiled", "backtrader"])
@pytest.mark.parametrize("bars", [10**6, 2**63 - 1, 10**30])
def test_a_holding_period_longer_than_the_data_holds_to_the_end(engine, bars):
    params = {"fast": 2, "slow": 5, "hold_bars": bars}
    result = backtest("sma_cross", simulate_bars(200), params=params, engine=engine, quick=True)
    assert result.trades.exit_reason.tolist() == ["open"]


def test_the_rules_run_uncompiled_so_that_they_can_be_stepped_through():
    code = (
        "import backtests, feeds; print(backtests.backtest('sma_cross', feeds.simulate_bars(90),"
        "params=dict(fast=2, slow=5, stop_loss=0.01, allow_short=True), quick=True)"
        ".metrics.final_equity)"
    )
    plain, compiled = (
        in_new_process("-c", code, env=os.environ | {"NUMBA_DISABLE_JIT": flag}) for flag in "10"
    )
    assert plain.stderr == "" and float(plain.stdout) == pytest.approx(float(compiled.stdout))


@pytest.mark.parametrize(("heading", "rate"), [("percent", 0.001), ("rate, fraction", 0.1)])
def test_a_rate_that_may_be_percent_or_a_fraction_is_asked_about(heading, rate):
    rates = pd.Series(0.1, pd.to_datetime(["1999-01-01", "2001-01-01"]), name="rate")
    with pytest.raises(InputError, match=r"could be 0.1% or 10%"):
        backtest("buy_and_hold", simulate_bars(20), cash_rate=rates, quick=True)
    result = backtest(
        "buy_and_hold", simulate_bars(20), cash_rate=rates.rename(heading), quick=True
    )
    assert result.costs.cash_rate == pytest.approx(rate)
