import pytest
from statsmodels.stats.multitest import multipletests

from backtests import InputError, backtest, compare
from backtests.search.comparing import reruns_for
from feeds import simulate_market
from signals import Signal
from strategies.sma_cross import SmaCross

MARKET = simulate_market(500, 2, seed=3)


class Broken(Signal):
    def generate(self, bars):
        raise RuntimeError("no good")


class Peeking(Signal):
    def generate(self, bars):
        return bars.close.shift(-1) > bars.close


@pytest.mark.parametrize("tests", [2, 5, 15, 100])
def test_significance_stays_reachable(tests):
    p_values = [2 / (reruns_for(tests) + 1)] + [1.0] * (tests - 1)
    assert multipletests(p_values, method="holm")[1][0].round(12) <= 0.05


def test_cells_are_single_runs_on_a_common_window_and_failures_lose_nothing():
    signals = {"quick": SmaCross(fast=3, slow=10), "slow": SmaCross(fast=9, slow=80)}
    rivals = signals | {"broken": Broken, "peeking": Peeking}
    params = {"size": 0.5, "quick.size": 0.8}
    result = compare(rivals, MARKET, params=params, quick=True, jobs=1)
    assert len(result.table) == 8
    for (label, ticker), cell in result.results.items():
        own = {"size": 0.8 if label == "quick" else 0.5}
        run = backtest(
            signals[label], MARKET, ticker=ticker, params=own, start=MARKET.index[79], quick=True
        )
        assert (cell.window, cell.metrics, cell.data.sha256) == (
            run.window,
            run.metrics,
            run.data.sha256,
        )
    errors = result.table.dropna(subset="error").groupby("strategy")["error"].first()
    assert errors["broken"] == "RuntimeError: no good"
    assert "looks ahead" in errors["peeking"]
    assert len(result.results) == 4


def test_verdicts_rest_on_corrected_p_values():
    market = simulate_market(900, pattern="momentum", strength=0.3)
    rivals = [SmaCross(fast=1, slow=2), SmaCross(fast=30, slow=10), "buy_and_hold"]
    result = compare(rivals, market, reruns=19, engine="compiled", jobs=1)
    skilled, unskilled, holder = result.cells
    assert result.strategies == ["SmaCross", "SmaCross (2)", "buy_and_hold"]
    assert (skilled.luck.reruns, skilled.luck.p_value, skilled.luck.p_adjusted) == (
        79,
        0.0125,
        0.025,
    )
    assert [cell.verdict for cell in result.cells] == ["edge", "no_evidence", "too_few_trades"]
    assert "p = 0.025" in skilled.verdict_text
    assert unskilled.luck.p_adjusted == pytest.approx(unskilled.luck.p_value)
    assert holder.luck.p_adjusted is None


def test_a_universe_signal_makes_it_a_comparison_of_portfolios():
    result = compare(
        "momentum_rank,sma_cross", simulate_market(330, 3), quick=True, engine="compiled", jobs=1
    )
    assert result.tickers == ["3 tickers"]
    assert len({cell.window.start for cell in result.cells}) == 1


def test_mistakes_are_raised():
    with pytest.raises(InputError, match="Did you mean 'sma_cross'"):
        compare("sma_cros,buy_and_hold", MARKET)
    with pytest.raises(InputError, match="no parameter 'fats'"):
        compare("sma_cross,buy_and_hold", MARKET, params={"fats": 3})
    with pytest.raises(RuntimeError, match="no good"):
        compare([Broken], MARKET, jobs=1)
