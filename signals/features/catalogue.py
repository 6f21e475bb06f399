"""The features by name. All are causal, and none changes with the unit of price or volume."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from signals.features import formulas as f
from signals.features.formulas import PriceArrays
from signals.features.windows import deviation, earlier, highest, lowest, mean, ratio, total

Formula = Callable[[PriceArrays, int], np.ndarray]


class Feature(NamedTuple):
    """`description` is plain words for a rule to print, as a percentage if `is_fraction`."""

    description: str
    is_fraction: bool
    formula: Formula
    bars: int


def _family(
    name: str, words: str, windows: tuple[int, ...], formula: Formula
) -> dict[str, Feature]:
    """Words that end in % mark a fraction. A family without windows is one feature."""
    is_fraction, words = words.endswith("%"), words.removesuffix(" %")
    return {
        f"{name}_{bars}" if bars else name: Feature(
            words.format(bars).replace(" 1 bars", " 1 bar"), is_fraction, formula, bars
        )
        for bars in windows or (0,)
    }


def _body_top(p: PriceArrays) -> np.ndarray:
    return np.maximum(p.open, p.close)


_FAMILIES: tuple[tuple[str, str, tuple[int, ...], Formula], ...] = (
    # Price
    (
        "return",
        "{}-bar return %",
        (1, 2, 3, 5, 10, 20, 60, 120, 250),
        lambda p, n: f.past_return(p.close, n),
    ),
    (
        "momentum",
        "{}-bar return without the last 20 %",
        (120, 250),
        lambda p, n: earlier(p.close, 20) / earlier(p.close, n) - 1,
    ),
    (
        "average_gap",
        "gap to {}-bar average %",
        (5, 10, 20, 60, 120, 200),
        lambda p, n: f.average_gap(p.close, n),
    ),
    (
        "macd",
        "gap of the 12-bar to the {}-bar exponential average %",
        (26,),
        lambda p, n: f.macd(p.close, n),
    ),
    (
        "z_score",
        "deviations above the {}-bar average",
        (20, 60),
        lambda p, n: ratio(p.close - mean(p.close, n), deviation(p.close, n)),
    ),
    ("rsi", "RSI({})", (2, 5, 14), lambda p, n: f.rsi(p.close, n)),
    (
        "rises",
        "share of the last {} bars that rose %",
        (10, 20, 60),
        lambda p, n: mean(np.sign(p.returns).clip(0), n),
    ),
    (
        "efficiency",
        "{}-bar move over the path that it took",
        (20, 60),
        lambda p, n: ratio(p.close - earlier(p.close, n), total(np.abs(p.close - p.previous), n)),
    ),
    (
        "return_to_risk",
        "mean return over volatility in {} bars",
        (20, 60, 120),
        lambda p, n: ratio(mean(p.returns, n), deviation(p.returns, n)),
    ),
    # Risk
    ("volatility", "{}-bar volatility %", (5, 20, 60, 120), lambda p, n: deviation(p.returns, n)),
    (
        "volatility_ratio",
        "20-bar over {}-bar volatility",
        (120,),
        lambda p, n: ratio(deviation(p.returns, 20), deviation(p.returns, n), 1.0),
    ),
    (
        "downside",
        "{}-bar volatility of falls %",
        (60,),
        lambda p, n: np.sqrt(mean(np.minimum(p.returns, 0) ** 2, n)),
    ),
    ("skew", "{}-bar skew of returns", (60,), lambda p, n: f.skew(p.returns, n)),
    ("best_bar", "largest rise in {} bars %", (20,), lambda p, n: highest(p.returns, n)),
    ("worst_bar", "largest fall in {} bars %", (20,), lambda p, n: lowest(p.returns, n)),
    # Range
    (
        "stochastic",
        "stochastic %K({})",
        (9, 20, 60),
        lambda p, n: f.stochastic(p.high, p.low, p.close, n),
    ),
    (
        "from_high",
        "gap to {}-bar high %",
        (20, 60, 250),
        lambda p, n: p.close / highest(p.high, n) - 1,
    ),
    ("from_low", "gap to {}-bar low %", (20, 60, 250), lambda p, n: p.close / lowest(p.low, n) - 1),
    (
        "atr",
        "ATR({}) over the close %",
        (14,),
        lambda p, n: f.average_true_range(p.high, p.low, p.close, n) / p.close,
    ),
    ("range", "the bar's range %", (), lambda p, n: p.range / p.close),
    ("range_ratio", "range / {}-bar average", (20,), lambda p, n: f.over_average(p.range, n)),
    (
        "close_in_range",
        "the close's place in its bar %",
        (),
        lambda p, n: ratio(p.close - p.low, p.range, 0.5),
    ),
    ("upper_wick", "upper wick %", (), lambda p, n: (p.high - _body_top(p)) / p.close),
    (
        "lower_wick",
        "lower wick %",
        (),
        lambda p, n: (np.minimum(p.open, p.close) - p.low) / p.close,
    ),
    (
        "night",
        "mean opening gap over {} bars %",
        (1, 20),
        lambda p, n: mean(p.open / p.previous - 1, n),
    ),
    (
        "day",
        "mean return from open to close over {} bars %",
        (1, 20),
        lambda p, n: mean(p.close / p.open - 1, n),
    ),
    # Volume
    (
        "volume_ratio",
        "volume / {}-bar average",
        (5, 20, 60),
        lambda p, n: f.over_average(p.volume, n),
    ),
    (
        "volume_trend",
        "20-bar over {}-bar volume",
        (120,),
        lambda p, n: ratio(mean(p.volume, 20), mean(p.volume, n), 1.0),
    ),
    (
        "volume_variation",
        "{}-bar deviation of volume over its mean",
        (20,),
        lambda p, n: ratio(deviation(p.volume, n), mean(p.volume, n)),
    ),
    (
        "volume_correlation",
        "{}-bar correlation of return and volume",
        (20,),
        lambda p, n: f.correlation(p.returns, p.volume, n),
    ),
    (
        "rising_volume",
        "share of {} bars' volume on rises %",
        (20,),
        lambda p, n: ratio(
            total(np.sign(p.returns).clip(0) * p.volume, n), total(p.volume, n), 0.5
        ),
    ),
    ("money_flow", "Chaikin money flow({})", (20,), f.money_flow),
    # The market, which is the members in equal parts
    ("market_return", "the market's {}-bar return %", (1, 20, 60), f.market_return),
    (
        "market_volatility",
        "the market's {}-bar volatility %",
        (20,),
        lambda p, n: deviation(p.market, n),
    ),
    (
        "relative_return",
        "{}-bar return less the market's %",
        (20, 60),
        lambda p, n: f.past_return(p.close, n) - f.market_return(p, n),
    ),
    ("beta", "{}-bar beta to the market", (60,), f.beta),
    (
        "market_correlation",
        "{}-bar correlation with the market",
        (60,),
        lambda p, n: f.correlation(p.returns, p.market, n),
    ),
    (
        "own_volatility",
        "{}-bar volatility that the market does not explain %",
        (60,),
        f.own_volatility,
    ),
)

CATALOGUE = {name: one for family in _FAMILIES for name, one in _family(*family).items()}
