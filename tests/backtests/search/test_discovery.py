"""`discover`, from the search to the files that it writes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from patterns import lottery_stocks, planted, planted_rule
from pytest import approx

from backtests import InputError, LookAheadError, backtest, discover, next_order, sweep
from backtests.engine.window import Terms
from backtests.search.discovery import chance
from backtests.search.discovery.mining import Miner
from backtests.search.discovery.rule_files import rule_files
from backtests.store.tries import forget
from feeds import load_market, simulate_market
from feeds.simulator import simulate_stocks
from strategies.core.plugins.discovery import load_plugin
from tests.helpers import FREE, ragged

pytestmark = pytest.mark.usefixtures("few_random_purchases")

SMALL = {"depth": 1, "reruns": 19, "jobs": 1}
NOISE = simulate_market(700, seed=3)
PLANTED, SIDES = planted_rule(12, 1200, 840)


@pytest.fixture(scope="module")
def found():
    forget()
    return discover(PLANTED, **SMALL | {"depth": 2})


@pytest.fixture
def rule(found):
    found.save("found", report=False)
    return "found/rules/rule_1.py"


def test_a_planted_rule_comes_first_and_its_holdout_is_its_files_run(found, rule):
    assert (found.verdict, found.rules[0].p_adjusted, found.rules[0].horizon) == ("edge", 0.05, 1)
    assert found.verdict_text.startswith(f"Of {found.rules_searched:,} rules searched,")
    entries = load_plugin(rule).signal.entries(PLANTED.bars())
    assert np.corrcoef(entries, SIDES)[0, 1] > 0.75
    result = backtest(rule, PLANTED, quick=True)
    assert result.window.start > found.window.end
    assert result.metrics.total_return == approx(found.rules[0].holdout.metrics.total_return)


def test_a_rule_is_swept_and_gives_orders_but_earns_nothing_where_it_was_mined(rule):
    assert len(sweep(rule, PLANTED, params={"hold": [1, 2]}, quick=True).table) == 2
    last = PLANTED.index[np.flatnonzero((SIDES[1:] != 0) & (SIDES[:-1] == 0))[-3:] + 1]
    assert any(next_order(rule, PLANTED, end=day).orders[0].shares for day in last)
    options = {"start": PLANTED.index[30], "reruns": 19, "engine": "compiled", "jobs": 1}
    for result in (
        backtest(rule, PLANTED, **options),
        sweep(rule, PLANTED, params={"hold": [1, 2]}, **options),
    ):
        assert result.verdict == "unproven" and "not_rerun" in result.doubts
    for day in ("1990-01-01", None):
        with pytest.raises(InputError, match="known_from"):
            backtest(rule, PLANTED, params={"known_from": day})


def test_the_holdout_chooses_nothing(found):
    other = PLANTED.bars()
    other.iloc[840:, :4] *= np.exp(np.random.default_rng(0).normal(0, 0.01, (360, 1)).cumsum(0))
    again = discover(other, **SMALL | {"depth": 2, "jobs": 2})
    assert again.mirror_leads == approx(found.mirror_leads)
    assert [rule.text for rule in again.rules] == [rule.text for rule in found.rules]


@pytest.mark.parametrize("tickers", [1, 3, 12])
def test_a_rules_score_is_of_the_trades_that_its_file_makes(tickers):
    market = simulate_market(2500 if tickers < 10 else 700, tickers, seed=tickers)
    mine = Miner(Terms(), 0, 2)(market)
    rules = {(one.rule.side, one.rule.horizon): one for one in mine.finalists()}
    assert len(rules) == 6
    files = rule_files(list(rules.values()), mine, ())
    for one, text in zip(rules.values(), files.values(), strict=True):
        Path("rule.py").write_text(text)
        options = {"start": market.index[0], "quick": True, "engine": "compiled", "cash": 1e9}
        result = backtest("rule.py", market, **options)
        held = (result.weights.to_numpy() * one.rule.side > 0)[1:-1]
        assert np.array_equal(held, mine.held(one.rule).T[:-2])
        if tickers == 1:
            opens = market.bars().open
            moves = opens.shift(-2) / opens.shift(-1) - 1
            beyond = one.rule.side * (moves - moves.mean())[:-2][held[:, 0]]
            costs = 0.001 * one.trades + (one.rule.side < 0) * 0.003 / 252 * len(beyond)
            assert one.gain == approx((beyond.sum() - costs) / one.trades, abs=2e-5)
            assert 0 <= len(result.trades) - one.trades <= 1


@pytest.mark.parametrize("tickers", [4, 14])
def test_nothing_is_scored_on_a_missing_bar_or_after_a_member_has_left(tickers):
    market = ragged(simulate_market(900, tickers), random := np.random.default_rng(1))
    members = np.repeat(random.random((18, tickers)) < 0.9, 50, axis=0)
    market = replace(market, members=members, true_open=np.ones_like(members))
    mine = Miner(Terms(), 0, 1)(market)
    rules = {one.rule.horizon: one for one in mine.finalists()}
    for one, text in zip(
        rules.values(), rule_files(list(rules.values()), mine, ()).values(), strict=True
    ):
        Path("rule.py").write_text(text)
        result = backtest("rule.py", market, start=market.index[0], quick=True, engine="compiled")
        held = (result.weights.reindex(market.index).to_numpy() * one.rule.side > 0)[1:-1]
        is_scored = mine.gains.T[:-2] != 0
        assert (held != mine.held(one.rule).T[:-2])[is_scored].mean() < 0.01  # if cash ran out
        assert not is_scored[~market.has_bar[1:-1]].any()


def test_rare_leaps_are_no_edge_for_those_who_sell_them():
    assert [
        discover(lottery_stocks(900, 30, seed), members="all", **SMALL).survivors
        for seed in range(3)
    ] == [0] * 3


def test_rules_that_miss_the_rare_leaps_score_less_than_their_mirrors_best():
    mines = (Miner(Terms(), 0, 2)(lottery_stocks(600, 30, seed)) for seed in range(12))
    best = [max(one.rule.score for one in mine.finalists()) for mine in mines]
    assert np.mean(best) < 3.4  # the mirrors' mean; with leaps capped as freaks it is 3.8


def test_rules_that_miss_the_rare_falls_score_no_more_than_those_that_sell():
    best = {1: [], -1: []}
    for seed in range(40):
        found = Miner(Terms(), 0, 2)(simulate_market(800, seed=seed, skew=-0.8)).finalists()
        for side, scores in best.items():
            scores.append(max(one.rule.score for one in found if one.rule.side == side))
    assert abs(np.mean(best[1]) - np.mean(best[-1])) < 0.2  # 0.5 for the plain t-statistic


def test_every_hour_of_the_day_is_searched():
    market = simulate_market(2000, freq="h")
    market = replace(market, index=pd.date_range("2020-01-06", periods=2000, freq="h"))
    hours = [
        one.level
        for part in Miner(Terms(), 0, 1)(market).stepped
        for one in part.conditions
        if one.feature == "hour"
    ]
    assert hours == list(range(24))


def test_tickers_that_come_with_the_holdout_change_nothing():
    alone, later = PLANTED.bars(), simulate_market(1200, 11)
    late = {name: later.bars(name)[900:] for name in later.tickers}
    assert (
        discover({"A": alone, **late}, **SMALL).rules[0].text
        == discover(alone, **SMALL).rules[0].text
    )
    spells = pd.DataFrame({"ticker": later.tickers, "start_date": "2004-03-01", "end_date": None})
    with pytest.raises(InputError, match="needs 250 bars"):
        discover(later, members=spells, **SMALL)


def test_noise_is_called_noise_in_the_terminal_and_on_the_page(cli):
    NOISE.bars().to_csv("noise.csv")
    done = cli("discover", "--data", "noise.csv", "--depth", 1, "--reruns", 19, "--out", "o")
    record = json.loads(Path("o/result.json").read_text())
    assert (record["kind"], record["verdict"], record["survivors"]) == (
        "discovery",
        "no_evidence",
        0,
    )
    assert "none survives" in done.out and "do not trade these" in done.out
    page = Path("o/report.html").read_text()
    assert "would have been found" in page and "<img" in page
    command = record["run_command"].replace("FOLDER", "o").split()[1:]
    assert cli(*command, "--quick").status == 0
    assert "discover" in cli("mine").out + cli("mine").err


def test_a_crowd_is_searched_for_its_winners_among_the_members():
    market = ragged(planted("dip", 0.004, 700, 24)[0], np.random.default_rng(0))
    spells = pd.DataFrame(
        {"ticker": market.tickers[1:], "start_date": "1990-01-01", "end_date": None}
    )
    found = discover(market, members=spells, **SMALL)
    assert found.survivors and "20" in found.rules[0].features[0]
    found.save("o", report=False)
    result = backtest("o/rules/rule_1.py", market, members=spells, quick=True, engine="compiled")
    assert "SIM0" not in set(result.trades.ticker)
    assert result.metrics.total_return == approx(found.rules[0].holdout.metrics.total_return)


def test_a_survivor_is_doubted_like_any_run():
    market = simulate_stocks(900, 40, alpha=1.0)
    assert "survivors" in discover(market, **SMALL, **FREE).doubts
    assert discover(PLANTED, **SMALL, cash=1e13).doubts == ["too_large"]
    assert discover(PLANTED, **SMALL, min_fee=2000).verdict == "eaten_by_costs"
    assert discover(PLANTED, **SMALL, holdout="2003-01-01").doubts == ["searched"]


def test_an_outside_series_is_searched_and_its_rule_asks_for_it():
    opens = NOISE.bars().open
    hint = (opens.shift(-2) / opens.shift(-1) - 1) + np.random.default_rng(0).normal(0, 0.01, 700)
    market = load_market(NOISE, extra={"tip": (hint.dropna().rename("value"), "0d")})
    found = discover(market, **SMALL)
    assert found.rules[0].features == ["tip.value"]
    found.save("o", report=False)
    with pytest.raises(InputError, match="--extra tip=FILE"):
        backtest("o/rules/rule_1.py", NOISE, quick=True)


def test_own_features_are_guarded_searched_and_kept_with_their_rules():
    bars = NOISE.bars()
    is_marked = (bars.volume.round() % 7 == 0).to_numpy()
    growth = np.exp(0.02 * (is_marked.cumsum() - is_marked))
    bars[["high", "low", "close"]] *= growth[:, None]
    bars["open"] *= np.r_[1, growth[:-1]]
    bars["low"] = bars[["low", "open"]].min(axis=1)
    Path("sevens.py").write_text("def left(volume):\n    return volume.round() % 7\n")
    template = "import sevens\ndef features(bars):\n    return {{'mark': {}}}\n"
    for number, feature in enumerate(("sevens.left(bars.volume)", "-sevens.left(bars.volume)")):
        Path("mine.py").write_text(template.format(feature))
        found = discover(bars, features="mine.py", **SMALL)
        found.save(f"o{number}", report=False)
        assert found.rules[0].features == ["mark"] and Path(f"o{number}/rules/sevens.py").exists()
        assert backtest(f"o{number}/rules/rule_1.py", bars, quick=True).metrics.sharpe > 3
    Path("mine.py").write_text(template.format("bars.close / bars.close.mean()"))
    with pytest.raises(LookAheadError, match="mark"):
        discover(bars, features="mine.py", **SMALL)


def test_an_interrupted_search_resumes(monkeypatch):
    whole, search, calls = discover(NOISE, **SMALL), chance._on_a_mirror, []

    def interrupted_once(*arguments):
        calls.append(arguments[-1])
        if len(calls) == 12:
            raise KeyboardInterrupt
        return search(*arguments)

    monkeypatch.setattr(chance, "_on_a_mirror", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        discover(NOISE, **SMALL)
    assert discover(NOISE, **SMALL).mirror_leads == whole.mirror_leads
    assert calls[12:] == [0, *range(11, 19)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 4}, r"too large: about [\d,]{12,} rules"),
        ({"holdout": "2000-03-01"}, "needs 250 bars"),
        ({"holdout": "2030-01-01"}, "its holdout 20"),
        ({"features": "none.py"}, "none.py"),
    ],
)
def test_what_cannot_be_searched_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        discover(NOISE, **options)
