"""What the bias tree, the filter tree and the network must all do, with their options too."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from feeds import load_market
from feeds.simulator import simulate_bars
from signals import BiasTree, BPNet, FilterTree
from signals.explanation import explain_walk
from signals.walk import walk_forward
from tests.helpers import targets_of

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

VARIANTS = {
    "bias_tree": BiasTree(),
    "gaussian": BiasTree(node="gaussian"),
    "tuned": BiasTree(tune=True),
    "filter_tree": FilterTree(),
    "bp_net": BPNet(),
    "holdout": BPNet(holdout=0.2, networks=1, epochs=10),
}


def closes_only(bars, close):
    return bars.assign(open=close, high=close, low=close, close=close)


AWKWARD = {
    "close only": lambda bars: closes_only(bars, bars.close).assign(volume=0.0),
    "flat": lambda bars: closes_only(bars, 50.0),
    "only rises": lambda bars: closes_only(bars, 100 * 1.01 ** np.arange(len(bars))),
    "only falls": lambda bars: closes_only(bars, 1000.0 - np.arange(len(bars))),
    "one move": lambda bars: closes_only(bars, 50.0 + 5 * (np.arange(len(bars)) > 150)),
    "two prices": lambda bars: closes_only(bars, 50.0 + 5 * (np.arange(len(bars)) // 8 % 2)),
    "constant extra": lambda bars: bars.assign(**{"rate.value": 0.0, "other.close": 10.0}),
    "empty extra": lambda bars: bars.assign(**{"rate.value": np.nan, "other.close": np.nan}),
    "three bars": lambda bars: bars[:3],
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("name", VARIANTS)
def test_awkward_bars_give_targets_and_an_explanation(name, kind):
    model, bars = VARIANTS[name], AWKWARD[kind](simulate_bars(400, seed=4))
    walk = walk_forward(model, bars)
    assert targets_of(walk)[249:].isin([-1, 0, 1]).all()
    explanation = explain_walk("SIM", walk)
    words = [explanation.rules, explanation.summary]
    words += [model.reason(fit.fitted, walk.features.tail(1)) for fit in walk.fits]
    assert not any("nan" in text or "inf" in text for text in words if text)
    assert walk.fits or kind != "close only"


@pytest.mark.parametrize("name", VARIANTS)
def test_the_past_depends_neither_on_later_bars_nor_on_neighbouring_rows(name):
    model = VARIANTS[name]
    bars = simulate_bars(760, seed=5, pattern="trend", strength=0.003, volatility=0.02)
    other = simulate_bars(760, seed=6)
    bars = bars.assign(**{"fut.close": other.close, "money.m2": other.volume})
    whole = walk_forward(model, bars)
    assert targets_of(whole).nunique() > 1
    for count in (500, 661):
        cut = walk_forward(pickle.loads(pickle.dumps(copy.deepcopy(model))), bars[:count])
        pd.testing.assert_frame_equal(cut.features, whole.features[:count], check_exact=True)
        pd.testing.assert_series_equal(targets_of(cut), targets_of(whole)[:count])
    fitted, X = whole.fits[-1].fitted, whole.features.tail(40)
    singly = [model.decide(fitted, X.iloc[[row]])[0] for row in range(len(X))]
    np.testing.assert_array_equal(singly, model.decide(fitted, X))


@pytest.mark.parametrize("kind", [BiasTree, FilterTree, BPNet])
def test_a_window_too_short_for_its_labels_is_refused(kind):
    with pytest.raises(ValidationError, match="train_bars=22 leaves too few bars"):
        kind(train_bars=22)


@pytest.mark.parametrize("kind", [BiasTree, FilterTree, BPNet])
def test_the_sample_is_explained_fit_by_fit(kind):
    bars = load_market("MSFT").bars()[:1000]
    explanation = explain_walk("MSFT", walk_forward(kind(), bars))
    assert "->" in explanation.rules
    assert "On the bars that followed" in explanation.summary
    assert explanation.held_up["fit"].nunique() == 6
