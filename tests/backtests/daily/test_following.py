"""The journal, `--all` and the forward test."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from mornings import forward_outcome
from pytest import approx

from backtests import backtest
from backtests.daily.following import strategies_in
from backtests.store import journal
from feeds import simulate_bars
from tests.helpers import flat_bars

pytestmark = pytest.mark.usefixtures("few_random_purchases")

STORED = Path(__file__).parents[1] / "store" / "stored"
BARS = simulate_bars(900, seed=4)
HALF = """from signals import Signal
class Half(Signal):
    def generate(self, bars):
        return bars.close * 0 + 0.5
"""


@pytest.fixture
def ask(cli, clock):
    """On the evening of a row, or some hours later."""

    def asked(row, *words, data="A.csv", hours=0, bars=BARS):
        Path(data).parent.mkdir(exist_ok=True)
        bars[: row + 1].to_csv(data)
        clock(bars.index[row] + pd.Timedelta(hours=24 + hours), "UTC")
        outcome = cli("next", "--data", data, "--adjusted", "--strategy", *words)
        assert outcome.status == 0, outcome.err
        bars.to_csv(data)

    return asked


def forward_tests(cli):
    rows = json.loads(cli("next", "--score", "--json").out)
    return list({row["forward"]["id"]: row["forward"] for row in rows}.values())


def test_the_paper_account_is_a_backtest_from_the_first_open_after_it_was_recorded(cli, ask):
    ask(700, "sma_cross", "--param", "fast=10")
    ask(701, "sma_cross", hours=11)
    rows = json.loads(cli("next", "--score", "--json").out)
    assert [row["in_time"] for row in rows] == [True, False]
    for test, row, params in zip(forward_tests(cli), (700, 702), ({"fast": 10}, {}), strict=True):
        result = backtest("sma_cross", BARS, start=BARS.index[row], params=params, quick=True)
        assert test["paper_return"] == approx(result.metrics.total_return)
        assert test["low_return"] < test["expected_return"] < test["high_return"]
    assert "Predicted range" in journal.journal_path().with_name("forward-test.html").read_text()


def test_files_that_share_a_name_are_apart_and_a_date_counts_once(cli, ask):
    bars = flat_bars(10, 10, 10, 12, 9)
    for row, data in ((1, "A.csv"), (1, "A.csv"), (2, "A.csv"), (2, "other/A.csv")):
        ask(row, "buy_and_hold", data=data, bars=bars)
    with journal.journal_path().open("a") as file:
        file.write('\n{"cut short')
    outcome = cli("next", "--score", "--json")
    scores = [(one["strategy_return"], one["right"]) for one in json.loads(outcome.out)]
    assert scores == [(approx(0.2), True), (approx(-0.25), False), (approx(-0.25), False)]
    assert "1 damaged" in outcome.err and "1 of 2 right" in cli("next", "--score").out


def test_a_collapse_breaks_it(cli, ask):
    bars = BARS.copy()
    bars.iloc[701:, :4] = bars.iloc[701:, :4].mul(0.985 ** pd.RangeIndex(199), axis=0)
    ask(700, "buy_and_hold", bars=bars)
    assert forward_tests(cli)[0]["status"] == "broken" and "Broken" in cli("next", "--score").out


def test_an_edited_strategy_keeps_its_recorded_weights_and_gives_way_to_the_new_one(cli, ask):
    Path("half.py").write_text(HALF)
    ask(700, "half.py")
    Path("half.py").write_text(HALF.replace("0.5", "0.25"))
    ask(800, "half.py")
    old, new = forward_tests(cli)
    assert [(one["is_rerun"], one["is_followed"]) for one in (old, new)] == [
        (False,) * 2,
        (True,) * 2,
    ]
    assert old["paper_return"] == approx(
        (BARS.close.iloc[-1] / BARS.open.iloc[701] - 1) / 2, abs=0.02
    )


def test_all_goes_on_after_a_failure_and_leaves_out_what_is_not_followed(cli, ask, clock):
    Path("mine.csv").write_text("ticker,shares\nCASH,5000")
    ask(700, "buy_and_hold", "--holdings", "mine.csv")
    ask(700, "sma_cross", data="B.csv")
    ask(700, "sma_cross", "--param", "fast=5")
    Path("B.csv").unlink()
    clock(BARS.index[-1] + pd.Timedelta(hours=24), "UTC")
    outcome = cli("next", "--all", "--json", "--csv", "orders.csv")
    made = json.loads(outcome.out)
    assert outcome.status == 2 and "No orders for sma_cross on B" in outcome.err
    assert [one["as_of"] for one in made] == [f"{BARS.index[-1]:%Y-%m-%d}"] * 2
    assert made[0]["equity"] == 5000 and "BUY" in Path("orders.csv").read_text()

    assert "More than one" in cli("next", "--unfollow", "sma_cross").err
    assert cli("next", "--unfollow", forward_tests(cli)[1]["id"]).status == 0
    assert cli("next", "--all").status == 0 and len(forward_tests(cli)) == 3


def test_a_journal_of_format_1_opens_scores_and_goes_on(cli):
    shutil.copy(STORED / "journal-format-1.jsonl", journal.journal_path())
    rows = json.loads(cli("next", "--score", "--json").out)
    assert len(rows) == 4 and all(row["right"] is not None and not row["in_time"] for row in rows)
    held, crossing, tree = forward_tests(cli)
    result = backtest("buy_and_hold", "MSFT", start="2012-06-01", quick=True)
    assert held["paper_return"] == approx(result.metrics.total_return)
    assert crossing["is_rerun"] and not tree["is_rerun"]  # whose defaults have changed
    assert cli("next", "--all", "--end", "2013-03-01").status == 0


def test_looking_every_day_raises_few_alarms_and_finds_a_strong_edge():
    def told(name):
        return [forward_outcome(name, seed)[0] for seed in range(60)]

    assert told("No edge, before or after").count("needs_more_time") >= 55
    assert told("A strong edge that lasts").count("keeping_up") > 40
    assert told("A strong edge that ends").count("broken") > 20


def followed(cli):
    return [one for one in forward_tests(cli) if one["is_followed"]]


def test_a_strategy_of_format_1_stays_one_strategy(cli):
    shutil.copy(STORED / "journal-format-1.jsonl", journal.journal_path())
    before = [one["id"] for one in followed(cli)]
    for day in ("2013-02-28", "2013-03-01"):
        assert len(json.loads(cli("next", "--all", "--end", day, "--json").out)) == 3
    cli("next", "--strategy", "sma_cross", "--ticker", "msft", "--end", "2013-03-01")
    after = [one["id"] for one in followed(cli)]
    assert len(after) == 3 and after[:2] == before[:2]


def test_the_paper_account_makes_no_trade_that_was_never_ordered(cli, ask):
    bars = flat_bars(*[10] * 30, 8, 8, 9, 12)
    ask(31, "buy_and_hold", "--param", "stop_loss=0.1", bars=bars)
    assert journal.read()[0][0].rule.startswith("its stop loss ended the last trade")
    assert forward_tests(cli)[0]["paper_return"] == 0


def test_the_paper_account_pays_to_join_and_misses_the_gap_before_it(cli, ask):
    bars = flat_bars(*[10] * 30, 20, 22)
    ask(29, "buy_and_hold", "--commission-bps", 100, "--slippage-bps", 0, bars=bars)
    assert forward_tests(cli)[0]["paper_return"] == approx(22 / 20 / 1.01 - 1)


def test_the_range_is_predicted_as_of_the_start_whatever_day_was_first_asked_for(cli, ask):
    ask(700, "sma_cross")
    ask(700, "sma_cross", "--end", BARS.index[300], data="B.csv")
    first, second = forward_tests(cli)
    assert first["expected_return"] == approx(second["expected_return"])


def test_newer_prices_serve_only_their_own_ticker(cli, ask):
    ask(700, "buy_and_hold")
    ask(700, "buy_and_hold", data="B.csv", bars=simulate_bars(900, seed=5))
    Path("new").mkdir()
    BARS[:800].to_csv("new/A.csv")
    rows = json.loads(cli("next", "--score", "--json", "--data", "new/A.csv").out)
    assert [row["forward"]["bars"] for row in rows] == [99, 199]


def test_a_forecast_from_an_unfinished_bar_gives_way(cli, ask):
    ask(3, "buy_and_hold", hours=-12, bars=flat_bars(10, 10, 10, 11))
    ask(3, "buy_and_hold", bars=flat_bars(10, 10, 10, 12))
    early, final = journal.read()[0]
    assert early.is_early and strategies_in([early, final])[0].forecasts == [final]


def test_one_accounts_cash_is_spent_once_and_a_look_does_not_lose_it(cli, ask):
    Path("mine.csv").write_text("ticker,shares\nCASH,5000")
    for data in ("A.csv", "B.csv"):
        ask(899, "buy_and_hold", "--holdings", "mine.csv", data=data)
    ask(899, "buy_and_hold")
    outcome = cli("next", "--all", "--json", "--csv", "orders.csv")
    assert outcome.status == 2 and "the same cash or shares" in outcome.err
    assert [one["equity"] for one in json.loads(outcome.out)] == [5000]
    assert Path("orders.csv").read_text().count("BUY") == 1


def test_holdings_from_before_the_last_orders_stop_it_and_empty_the_basket(cli, ask, clock):
    Path("mine.csv").write_text("ticker,shares\nCASH,5000")
    os.utime("mine.csv", (0, 0))
    ask(898, "buy_and_hold", "--holdings", "mine.csv", "--csv", "orders.csv")
    clock(BARS.index[-1] + pd.Timedelta(hours=24), "UTC")
    assert "lacks their fills" in cli("next", "--all", "--csv", "orders.csv").err
    assert "BUY" not in Path("orders.csv").read_text()
    Path("mine.csv").touch()
    assert cli("next", "--all").status == 0
