import numpy as np
import pandas as pd
import pytest
from statsmodels.multivariate.pca import PCA

from signals.mining import factors
from signals.mining.selection import best_subset, information_criterion, select_factors


def factor_panel(count, seed=0, dates=240, series=40):
    random = np.random.default_rng(seed)
    hidden = random.standard_normal((dates, count))
    noise = random.standard_normal((dates, series))
    return hidden @ random.standard_normal((count, series)) + noise, hidden


@pytest.mark.parametrize("count", [0, 1, 3])
def test_bai_and_ng_count_the_planted_factors(count):
    assert factors.extract_factors(factor_panel(count)[0], 8).scores.shape[1] == count


def test_factors_agree_with_statsmodels():
    panel, _ = factor_panel(3)
    ours, theirs = factors.extract_factors(panel, 8), PCA(panel, 8)
    assert theirs.ic[:, 1].argmin() == 3
    assert np.abs(ours.scores) == pytest.approx(np.abs(theirs.factors[:, :3]) * len(panel) ** 0.5)
    assert ours.variance_shares[:3].sum() == pytest.approx(theirs.rsquare[3])


@pytest.mark.parametrize(
    ("code", "last"),
    [(1, 12), (2, 8), (3, 6), (4, np.log(12)), (5, np.log(3)), (6, np.log(1.5)), (7, 1)],
)
def test_transformation_codes_by_hand(code, last):
    assert factors.make_stationary(pd.Series([2.0, 4, 12]), code).iloc[-1] == pytest.approx(last)


def test_only_wandering_series_are_differenced():
    noise = pd.Series(np.random.default_rng(0).standard_normal(500))
    codes = map(factors.guess_code, [noise, noise.cumsum(), np.exp(noise.cumsum() / 50)])
    assert list(codes) == [1, 2, 5]


def test_recursive_forecasts_use_no_later_row():
    panel, hidden = factor_panel(2)
    rows, targets = np.arange(0, 240, 3), hidden[::3, :1]
    whole = factors.forecast_recursively(panel, rows, targets, 60, 8)
    changed_panel, changed_targets = panel.copy(), targets.copy()
    changed_panel[rows[70] + 1 :], changed_targets[70:] = 9, 9
    changed = factors.forecast_recursively(changed_panel, rows, changed_targets, 60, 8)
    assert changed[60:71] == pytest.approx(whole[60:71])
    assert np.corrcoef(whole[60:, 0], targets[60:, 0])[0, 1] > 0.9


def test_the_risk_return_slope_is_recovered():
    volatility, other = np.random.default_rng(0).standard_normal((2, 300))
    terms = factors.risk_return(0.4 * volatility + 0.1 * other, volatility).set_index("term")
    assert terms.coefficient["volatility"] == pytest.approx(0.4, abs=0.02)
    assert factors.risk_return(np.ones(300), volatility) is None


@pytest.mark.parametrize("search", ["forward", "backward", "genetic"])
def test_each_search_finds_the_planted_columns_and_none_in_noise(search):
    random = np.random.default_rng(1)
    X, noise = random.standard_normal((300, 20)), random.standard_normal(300)
    planted = information_criterion(X, X[:, 3] - 0.6 * X[:, 11] + 0.5 * X[:, 17] + noise, 20)
    assert best_subset(planted, 20, search) == [3, 11, 17]
    assert best_subset(information_criterion(X, noise, 20), 20, search) == []


def test_selection_drops_the_copy_and_ranks_by_importance():
    a, b, c, blur, noise = np.random.default_rng(0).standard_normal((5, 600))
    X = pd.DataFrame({"copy": a + 0.5 * blur, "weak": b, "strong": a, "useless": c})
    found = select_factors(X, 2 * a + b + noise, 400)
    assert found.redundant == {"copy": "strong"}
    assert list(found.importance.index) == ["strong", "weak"]
    assert found.undiscovered_share == pytest.approx(1 / 6, abs=0.05)
