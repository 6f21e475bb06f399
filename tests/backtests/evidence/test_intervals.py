import numpy as np
import pytest
from pytest import approx
from scipy.stats import bootstrap

from backtests import backtest
from backtests.engine.account import Account
from backtests.engine.simulation import NO_FILLS
from backtests.engine.window import Terms, Window
from backtests.evidence.intervals import bootstrap_intervals
from feeds.simulator import simulate_market
from strategies.core.trading.book import Book


def accounts(own, held, cash_rate=0.0):
    market = simulate_market(len(own) + 1, volatility=1e-4, drift=0)
    window = Window(market, 0, Terms(cash_rate=cash_rate))
    return [
        Account(window, np.cumprod(np.r_[1, 1 + part]), NO_FILLS, Book.flat(window.tape))
        for part in (own, held)
    ]


# The longer run is summed in stretches first.
@pytest.mark.parametrize("bars", [2000, 12_000])
def test_independent_returns_give_scipy_s_intervals(bars):
    random = np.random.default_rng(0)
    held = random.normal(0.0004, 0.01, bars)
    own = 0.8 * held + random.normal(0.0003, 0.004, bars)
    account, baseline = accounts(own, held, cash_rate=0.05)
    per_year, cash = account.window.bars_per_year, account.window.cash_return[1:]

    def figures(excess, growth, held_growth):
        sharpe = excess.mean() / excess.std(ddof=1) * per_year**0.5
        return sharpe, np.exp(growth.mean() * per_year) - np.exp(held_growth.mean() * per_year)

    samples = own - cash, np.log1p(own), np.log1p(held)
    options = {"paired": True, "method": "percentile", "n_resamples": 1000, "batch": 50}
    expected = bootstrap(samples, figures, random_state=1, **options).confidence_interval
    found = bootstrap_intervals(account, baseline, seed=0)
    for ours, theirs in zip((found.sharpe, found.gap), np.transpose(expected), strict=True):
        assert ours == approx(theirs, abs=0.12 * np.ptp(theirs))


def test_returns_that_run_in_streaks_give_a_wider_interval():
    random = np.random.default_rng(0)
    streaks = random.normal(0, 0.01, 500).repeat(4)
    widths = [
        np.ptp(bootstrap_intervals(*accounts(own, 0 * own), seed=0).sharpe)
        for own in (streaks, random.permutation(streaks))
    ]
    assert widths[0] / widths[1] == approx(2, rel=0.2)  # a quarter as many independent returns


def test_the_seed_decides():
    both = accounts(*np.random.default_rng(0).normal(0, 0.01, (2, 100)))
    assert bootstrap_intervals(*both, 1) == bootstrap_intervals(*both, 1)
    assert bootstrap_intervals(*both, 1) != bootstrap_intervals(*both, 2)


def test_what_cannot_be_known_is_null():
    market = np.random.default_rng(0).normal(0, 0.01, 100)
    assert bootstrap_intervals(*accounts(market[:59], market[:59]), 0) is None
    assert bootstrap_intervals(*accounts(np.r_[market[1:], -1.5], market), 0) is None
    assert bootstrap_intervals(*accounts(0 * market, market), 0).sharpe == (None, None)
    assert bootstrap_intervals(*accounts(market, market), 0).gap == approx((0, 0))


def test_alpha_and_beta_equal_statsmodels():
    import statsmodels.api as sm

    result = backtest("sma_cross", "MSFT", quick=True, cash_rate=0.03, engine="compiled")
    excess = result.equity.pct_change().sub(result.cash_returns, axis=0)[1:]
    line, per_year = result.alpha_beta, result.window.bars_per_year
    fit = sm.OLS(excess.strategy, sm.add_constant(excess.buy_and_hold)).fit(
        cov_type="HAC", cov_kwds={"maxlags": line.lags}
    )
    assert [line.alpha / per_year, line.beta] == approx(fit.params.tolist())
    assert [line.alpha_error / per_year, line.beta_error] == approx(fit.bse.tolist())
    assert line.lags == 8 and "Newey-West" in str(result)
