from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from feeds import InputError, Market, simulate_bars, simulate_market
from signals.explanation import explain_walk
from signals.mining.diversified import ClusterPicks
from signals.mining.info_gain_net import InfoGainNet
from signals.mining.lagged_rules import LaggedRules
from signals.walk import walk_forward
from tests.helpers import targets_of

LEARNERS = ["classification", "level", "probabilistic", "generalised_regression", "linear"]
SIGNALS = [
    LaggedRules(max_p=1),
    LaggedRules(max_p=1, period_bars=4, max_premises=2),
    ClusterPicks(),
    ClusterPicks(method="independent_set", threshold=0.3),
    InfoGainNet(),
]


def market_of(returns, overnight=False):
    """From stocks x dates. The whole move comes in the session, or else in the night before it."""
    dates, bars = pd.bdate_range("2000-01-03", periods=returns.shape[1]), {}
    for number, row in enumerate(returns):
        close = 100 * np.exp(row.cumsum())
        open_ = close if overnight else close / np.exp(row)
        prices = {"open": open_, "high": close, "low": close, "close": close, "volume": 0.0}
        bars[f"S{number}"] = pd.DataFrame(prices, dates)
    return Market.from_bars(bars)


def follower():
    returns = np.random.default_rng(0).normal(0, 0.01, (3, 700))
    returns[1, 1:] += returns[0, :-1]
    return returns


@pytest.mark.parametrize("signal", SIGNALS, ids=lambda signal: type(signal).__name__)
def test_cutting_a_ragged_market_changes_no_earlier_target(signal):
    market = simulate_market(620, 4, pattern="momentum", strength=0.3)
    gone = np.zeros((620, 4), bool)
    gone[:330, 0] = gone[400:403, 1] = gone[500:, 2] = True
    market = replace(
        market,
        **{name: np.where(gone, np.nan, getattr(market, name)) for name in ("open", "close")},
    )
    whole = signal.targets_on(market).values
    assert np.nansum(np.abs(whole)) > 0
    assert not np.nan_to_num(whole[:330, 0]).any()
    for cut in (100, 250, 251, 313, 375, 402, 501):
        np.testing.assert_array_equal(signal.targets_on(market.head(cut)).values, whole[:cut])


@pytest.mark.parametrize("signal", SIGNALS, ids=lambda signal: type(signal).__name__)
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_flat_prices_without_volume_give_no_position(signal):
    assert not signal.targets_on(market_of(np.zeros((3, 400)))).values[249:].any()


def test_lagged_rules_trade_the_follower_on_the_leaders_move():
    returns = follower()
    targets = LaggedRules().targets_on(market_of(returns)).values[249:]
    leader = np.expm1(returns[0, 249:])
    assert (targets[:, 1] == np.sign(leader) * (np.abs(leader) > 0.005) / 3).mean() > 0.9


def test_lagged_rules_ignore_a_move_that_is_over_by_the_open():
    assert not LaggedRules().targets_on(market_of(follower(), True)).values[249:].any()


def test_lagged_rules_learn_what_a_late_fill_can_still_catch():
    returns = np.random.default_rng(0).normal(0, 0.01, (2, 700))
    returns[1, 2:] += returns[0, :-2]
    targets = LaggedRules().targets_on(market_of(returns, True)).values[249:]
    assert np.corrcoef(targets[:, 1], returns[0, 249:])[0, 1] > 0.8


def test_lagged_rules_work_on_one_ticker_and_mostly_sit_out_noise():
    def invested(**pattern):
        market = simulate_market(3000, **pattern)
        return (LaggedRules().targets_on(market).values[249:] > 0).mean()

    assert invested() < 0.08 < 0.2 < invested(pattern="reversal", strength=0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"clusters": 4},
        {"clusters": 4, "pick": "central", "method": "kmeans"},
        {"method": "independent_set", "threshold": 0.38},
    ],
)
def test_the_portfolio_holds_one_stock_of_each_group(grouped_returns, options):
    returns, truth = grouped_returns()
    weights = ClusterPicks(**options).targets_on(market_of(returns)).values[-1]
    assert np.bincount(truth, weights).tolist() == [0.25] * 4


def test_each_way_to_pick(grouped_returns):
    returns, _ = grouped_returns(1, 5)
    returns[1] *= 0.5
    returns[3] += 0.01
    returns[4] = 3 * unit_mean(returns[:4])
    for pick, best in {"calmest": 1, "sharpe": 3, "central": 4}.items():
        signal = ClusterPicks(clusters=1, pick=pick)
        assert signal.targets_on(market_of(returns)).values[-1, best] == 1


def unit_mean(returns):
    return (returns - returns.mean(axis=1, keepdims=True)).mean(axis=0)


def test_a_portfolio_of_one_ticker_is_refused():
    with pytest.raises(InputError, match="at least 2 tickers"):
        ClusterPicks().targets_on(simulate_market(300))


@pytest.mark.parametrize("learner", LEARNERS)
def test_each_learner_finds_the_outside_series_that_tells(learner):
    bars = simulate_bars(800)
    rises = bars.close.shift(-1) > bars.close
    noise = np.random.default_rng(0).standard_normal((2, 800))
    bars = bars.assign(**{"macro.tells": rises + 0.4 * noise[0], "macro.noise": noise[1]})
    walk = walk_forward(InfoGainNet(learner=learner, horizon=1), bars)
    assert all(next(iter(fit.fitted.gains)) == "macro.tells" for fit in walk.fits)
    assert (targets_of(walk) == rises)[249:].mean() > 0.75


def test_the_report_sets_the_networks_beside_the_baselines_and_noise_shows_no_skill():
    model, bars = InfoGainNet(horizon=1), simulate_bars(1500, drift=0)
    explanation = explain_walk("SIM", walk_forward(model, bars))
    rates = explanation.held_up.groupby("rule").later_hit_rate.mean()
    assert {"linear regression", "level network", "any bar"} < set(rates.index)
    assert rates.between(0.45, 0.55).all()
    assert "linear regression" in explanation.summary
