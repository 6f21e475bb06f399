import pytest

from backtests import InputError, backtest, check
from backtests.core.settings import Settings
from backtests.evidence.cuts import Depth
from backtests.running.contract import checks
from feeds import simulate_market
from signals import Signal
from strategies.core.plugins.discovery import candidates

BRIEF = Depth(least=8, most=8, work=0)
MINED = ["bias_tree", "filter_tree", "bp_net", "fuzzy_ts", "mmdr"]


@pytest.mark.parametrize("name", [found.name for found in candidates() if found.built_in])
def test_every_built_in_strategy_keeps_the_contract(name):
    assert len(list(checks(name, None, Settings(), depth=BRIEF))) == 8


@pytest.mark.parametrize("name", MINED)
def test_every_mined_model_trades_the_sample_and_explains_itself(name):
    result = backtest(name, "MSFT", quick=True, engine="compiled")
    assert result.metrics.trades >= 10
    (explanation,) = result.explanations
    assert explanation.rules and len((result.save("run") / "rules.md").read_text()) > 200
    assert len(explanation.held_up)


def test_the_tree_beats_random_purchase_on_planted_trends_and_only_there():
    def percentiles(**pattern):
        markets = (simulate_market(2000, seed=seed, **pattern) for seed in range(100, 108))
        results = (
            backtest("bias_tree", market, quick=True, engine="compiled") for market in markets
        )
        return sorted(result.random_purchase.percentile for result in results)

    assert percentiles(pattern="trend", strength=0.005)[1] > 0.95
    assert percentiles()[-3] < 0.9


class Scribbles(Signal):
    def generate(self, bars):
        bars["average"] = bars.close.rolling(20).mean()
        return bars.close > bars.average


class NeedsVolume(Signal):
    def generate(self, bars):
        return [1 / float(volume) > 1e-6 for volume in bars.volume]


class NeverTrades(Signal):
    def generate(self, bars):
        return bars.close < 0


@pytest.mark.parametrize(
    ("signal", "error", "message"),
    [
        (Scribbles, InputError, "changes the bars"),
        (NeedsVolume, ZeroDivisionError, "on zero volume"),
        (NeverTrades, InputError, "too little to check"),
    ],
)
def test_each_check_can_fail(signal, error, message):
    with pytest.raises(error, match=message):
        check(signal, simulate_market(80))
