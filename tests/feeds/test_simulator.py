import numpy as np
from pytest import approx

from feeds import simulate_bars, simulate_market


def test_it_has_the_marks_of_a_real_market_and_no_edge():
    bars = simulate_bars(60_000, skew=-0.5, leverage=0.6, freq="h")
    returns = bars.close.pct_change()
    assert (returns.mean(), returns.std()) == (approx(0.0003, abs=1.5e-4), approx(0.012, rel=0.1))
    assert returns.kurt() > 2 and returns.skew() < -0.1
    assert returns.abs().autocorr() > 0.05 and abs(returns.autocorr()) < 0.02
    assert returns.corr(returns.abs().shift(-1)) < -0.02
    assert (bars.open / bars.close.shift() - 1).std() > 0.003
    body = bars[["open", "close"]]
    assert (bars.high >= body.max(axis=1)).all() and (bars.low <= body.min(axis=1)).all()


def test_patterns_correlation_and_seeds():
    def autocorrelation(**options):
        return simulate_bars(20_000, **options).close.pct_change().autocorr()

    assert autocorrelation(pattern="momentum", strength=0.2) == approx(0.2, abs=0.04)
    assert autocorrelation(pattern="reversal", strength=0.2) == approx(-0.2, abs=0.04)
    assert autocorrelation(pattern="trend", strength=0.005) == approx(0.14, abs=0.04)
    pair = simulate_market(20_000, 2, correlation=0.6).panel().close.pct_change()
    assert pair.corr().iloc[0, 1] == approx(0.6, abs=0.06)
    assert simulate_bars(50, seed=1).equals(simulate_bars(50, seed=1))
    assert not np.allclose(simulate_bars(50, seed=1), simulate_bars(50, seed=2))
