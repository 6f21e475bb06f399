"""Charts of equity, and the data of a run's page, thinned without losing a peak or a trough."""

import math
from collections.abc import Callable, Mapping
from itertools import chain, cycle, product
from typing import Any

import numpy as np
import pandas as pd

from backtests.core.document import Picture
from backtests.core.text import money, printable
from backtests.report import figures
from backtests.report.holdings import shown_weights, spells_of
from backtests.running.measuring import RunData

_EQUITY_POINTS, _PICTURE_POINTS = 12_000, 1500
_PRICE_POINTS, _PRICE_POINTS_IN_ALL = 30_000, 90_000
_MOST_TICKERS = 30
_MOST_MARKED_TRADES = 6000
_MOST_EXPLAINED, _LONGEST_REASON = 4500, 400
_LUCK_BINS = 24


def chart_data(result: RunData) -> dict[str, Any]:
    tickers = _charted_tickers(result)
    marked = result.trades[result.trades.ticker.isin(tickers)].tail(_MOST_MARKED_TRADES)
    points = min(_PRICE_POINTS, _PRICE_POINTS_IN_ALL // len(tickers))
    return {
        "colours": {
            "strategy": figures.STRATEGY,
            "held": figures.BUY_AND_HOLD,
            "benchmark": figures.BENCHMARK,
            "random": figures.RANDOM,
        },
        "equity": _equity(result),
        "prices": [
            _prices(result, name, marked[marked.ticker == name], points) for name in tickers
        ],
        "holdings": _holdings(result),
        "luck": _luck(result),
        "costs": _costs(result),
        "years": {
            "years": [int(year.label) for year in result.by_year],
            "strategy": [year.strategy for year in result.by_year],
            "held": [year.buy_and_hold for year in result.by_year],
        },
    }


def glance(result: RunData) -> list[Picture]:
    """Equity and drawdown, for a notebook."""
    name = result.benchmark.name if result.benchmark else ""
    equity = result.growth.rename(columns={"strategy": "Strategy", "benchmark": name})
    held = equity.pop("buy_and_hold")
    band = result.random_band if result.random_purchase.percentile is not None else None
    falls = drawdowns(equity), drawdowns(held)
    return [
        equity_picture(equity, held, band=band),
        equity_picture(*falls, title="Drawdown", shown="{:.0%}".format),
    ]


def equity_picture(
    curves: Mapping[str, pd.Series],
    held: pd.Series,
    holdout: str | None = None,
    title: str = "",
    band: pd.DataFrame | None = None,
    shown: Callable[[float], str] = money,
    band_name: str = "9 in 10 random purchases",
) -> Picture:
    from matplotlib.ticker import LogLocator, NullFormatter

    colours = [colour for colour in figures.COLOURS if colour != figures.BUY_AND_HOLD]
    looks = chain(product(["-"], colours), cycle(product(["--"], colours)))
    drawn = [(*curve, *look) for curve, look in zip(curves.items(), looks, strict=False)]
    with figures.style({"date.converter": "concise"}):
        figure = figures.new_figure(9.0, 3.8)
        axes, legend = figure.subplots(), dict[Any, str]()
        for name, curve, dashes, colour in [
            *drawn,
            ("Buy and hold", held, "-", figures.BUY_AND_HOLD),
        ]:
            kept = curve.iloc[kept_rows(curve.to_numpy()[:, None], _PICTURE_POINTS)]
            legend[axes.plot(kept, dashes, color=colour, linewidth=1.2)[0]] = printable(name)
        if holdout:
            line = axes.axvline(pd.Timestamp(holdout), color=figures.RANDOM, linestyle=":")
            legend[line] = "Holdout begins"
        if band is not None:
            area = axes.fill_between(band.index, band.low, band.high, fc=figures.RANDOM, alpha=0.2)
            legend[area] = band_name
        low, high = axes.dataLim.intervaly
        if 0 < 4 * low < high:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
            axes.yaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_major_formatter(lambda value, _: shown(value))
        axes.grid(axis="y")
        axes.set_title(printable(title))
        figure.legend(legend.keys(), legend.values(), loc="outside right upper")
        return Picture(figures.image(figure, f"{title or 'Equity'}: {', '.join(legend.values())}"))


def _charted_tickers(result: RunData) -> list[str]:
    """Of many, those that gained or lost most."""
    market = result.market
    priced = set(pd.Index(market.tickers)[market.has_bar[-len(result.equity) :].any(axis=0)])
    ranked = sorted(result.by_ticker, key=lambda profit: -abs(profit.pnl))
    return [profit.ticker for profit in ranked if profit.ticker in priced][:_MOST_TICKERS]


def price_remarks(result: RunData) -> list[str]:
    """What the price chart leaves out."""
    tickers, remarks = _charted_tickers(result), []
    if len(result.data.tickers) > len(tickers):
        remarks.append(f"The list holds the {len(tickers)} tickers that gained or lost most.")
    if (trades := result.trades.ticker.isin(tickers).sum()) > _MOST_MARKED_TRADES:
        remarks.append(f"Of {trades:,} trades, the latest {_MOST_MARKED_TRADES:,} are marked.")
    return remarks


def drawdowns(equity: pd.DataFrame) -> pd.DataFrame:
    return equity / equity.cummax() - 1


def kept_rows(values: np.ndarray, most: int) -> np.ndarray:
    """At most about `most` rows: the ends, and each column's extremes in every stretch."""
    count, width = values.shape
    if count <= most:
        return np.arange(count)
    length = -(-count * 2 * width // most)
    stretches = np.pad(values, ((0, -count % length), (0, 0)), "edge").reshape(-1, length, width)
    starts = np.arange(len(stretches))[:, None] * length
    extremes = starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)
    return np.unique(np.r_[0, np.ravel(extremes), count - 1])


def _equity(result: RunData) -> dict[str, Any]:
    equity, band = result.growth, result.random_band
    falls = drawdowns(equity[["strategy", "buy_and_hold"]])
    rows = kept_rows(np.column_stack([equity, falls]), _EQUITY_POINTS)
    has_band = result.random_purchase.percentile is not None
    return {
        "time": _packed(equity.index[rows]),
        "values": {name: _rounded(column.iloc[rows], 9, 2) for name, column in equity.items()},
        "falls": {name: _rounded(column.iloc[rows], 9, 5) for name, column in falls.items()},
        "benchmark": printable(result.benchmark.name) if result.benchmark else None,
        "band": {"time": _packed(band.index), **{name: _rounded(band[name]) for name in band}}
        if has_band
        else None,
    }


def _prices(result: RunData, ticker: str, trades: pd.DataFrame, points: int) -> dict[str, Any]:
    market = result.market
    closes = pd.Series(market.close[:, market.tickers.index(ticker)], market.index)
    closes = closes.iloc[-len(result.equity) :].dropna()
    shown = closes.iloc[kept_rows(closes.to_numpy()[:, None], points)]
    explained = trades.index[-_MOST_EXPLAINED * points // _PRICE_POINTS_IN_ALL :]
    fields = (
        _seconds(trades.entry_date),
        _seconds(trades.exit_date),
        _rounded(trades.entry_price),
        _rounded(trades.exit_price),
        _rounded(trades["return"], 9, 6),
        trades.side.tolist(),
        trades.exit_reason.str.replace("_", " ").tolist(),
        [
            printable(shortened(why)) if at in explained else ""
            for at, why in trades.entry_reason.items()
        ],
    )
    return {
        "ticker": printable(ticker),
        "time": _packed(shown.index),
        "close": _rounded(shown),
        "thinned": len(shown) < len(closes),
        "trades": list(zip(*fields, strict=True)),
    }


def shortened(reason: str) -> str:
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[:_LONGEST_REASON]}..."


def _holdings(result: RunData) -> dict[str, Any] | None:
    if len(result.data.tickers) < 2 or not result.metrics.trades:
        return None
    weights = shown_weights(result)
    return {
        "time": _packed(weights.index),
        "tickers": spells_of(weights),
        "colours": figures.COLOURS,
    }


def _luck(result: RunData) -> dict[str, Any] | None:
    """Bins that have an edge at the real score, so that each lies wholly on one side of it."""
    real = result.luck.statistic
    scores = np.array([score for score in result.luck.rerun_statistics if score is not None])
    if real is None or not len(scores):
        return None
    bins = min(_LUCK_BINS, 6 + len(scores) // 4)
    width = max(np.ptp(np.r_[scores, real]), 1.0) / bins
    places = np.floor((scores - real) / width).astype(int)
    first, last = min(places.min(), 0) - 1, max(places.max(), 0) + 1
    return {
        "real": real,
        "width": width,
        "centres": _rounded(real + (np.arange(first, last + 1) + 0.5) * width),
        "counts": np.bincount(places - first, minlength=last - first + 1).tolist(),
    }


def _costs(result: RunData) -> dict[str, Any] | None:
    curve = result.break_even.curve
    if not curve:
        return None
    return {
        "bps": [point.cost_bps for point in curve],
        "returns": [point.total_return for point in curve],
        "held": result.buy_and_hold.total_return,
        "paid": result.break_even.paid_bps,
    }


def _packed(moments: pd.DatetimeIndex) -> dict[str, Any]:
    """As steps of a common unit, which take a fifth of the room."""
    milliseconds = _milliseconds(moments)
    steps = np.diff(milliseconds, prepend=milliseconds[:1])
    unit = int(np.gcd.reduce(steps)) or 1
    return {"first": int(milliseconds[:1].sum()), "unit": unit, "steps": (steps // unit).tolist()}


def _milliseconds(moments: Any) -> np.ndarray:
    return np.asarray(moments, "datetime64[ms]").astype(np.int64)


def _seconds(moments: Any) -> list[float]:
    milliseconds = _milliseconds(moments)
    return (milliseconds / 1000 if (milliseconds % 1000).any() else milliseconds // 1000).tolist()


def _rounded(values: Any, digits: int = 6, decimals: int = 15) -> list[float | None]:
    return [
        float(f"{value:.{digits}g}") if math.isfinite(value) else None
        for value in np.round(np.asarray(values, float), decimals).tolist()
    ]
