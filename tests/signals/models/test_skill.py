"""The built-in trees and network, traded: they find planted trends, and nothing in random walks."""

import numpy as np
import pytest

from backtests.core.settings import Settings
from backtests.evidence.random_purchase import random_purchases
from backtests.running.preparation import prepare
from feeds.simulator import simulate_market

STRATEGIES = ["bias_tree", "filter_rule", "filter_tree", "bp_net"]


def traded(strategy, data):
    pipeline, market = prepare(strategy, data, Settings.checked({"engine": "compiled"}))
    return pipeline(market).account


def percentiles(strategy, seeds, **pattern):
    bars = 1250 if strategy == "bp_net" else 3000  # the network costs more, and needs fewer
    markets = (simulate_market(bars, seed=seed, **pattern) for seed in range(seeds))
    baselines = (random_purchases(traded(strategy, market), runs=500) for market in markets)
    return np.array([baseline.summary.percentile for baseline in baselines], float)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_planted_trends_beat_nearly_all_random_purchases(strategy):
    assert percentiles(strategy, 5, pattern="trend", strength=0.005).min() > 0.95


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_random_walks_do_not(strategy):
    found = percentiles(strategy, 8)
    assert 0.2 < found.mean() < 0.8
    assert (found > 0.95).sum() <= 2


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_defaults_trade_the_sample_often_enough_to_be_judged(strategy):
    assert len(traded(strategy, "MSFT").trade_table()) >= 10
