"""From whatever the user has to a checked `Market`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from feeds.errors import InputError, did_you_mean
from feeds.extra import Extra
from feeds.market import Market
from feeds.options import parse_date
from feeds.tables.table import read_table


def _names(names: Any) -> list[str]:
    return names.split(",") if isinstance(names, str) else list(names or ())


def _bars(source: Any, name: str) -> dict[str, pd.DataFrame]:
    frame = read_table(source).frame.rename(columns=str.lower)
    if "close" not in frame:
        return {str(t).upper(): _bars(frame[[t]].set_axis(["close"], axis=1), t)[t] for t in frame}
    frame = frame[frame.close.notna()]
    factor = (frame.get("adj close", frame.close) / frame.close).fillna(1)
    bars = pd.DataFrame(
        {c: frame.get(c, frame.close) * factor for c in ("open", "high", "low", "close")}
    )
    bars = bars.assign(
        volume=frame.get("volume", 0.0), true_open="open" in frame, unadjusted=1 / factor
    )
    groups = bars.groupby(frame.ticker.to_numpy()) if "ticker" in frame else [(name, bars)]
    return {t: b[~b.index.duplicated()] for t, b in groups}


def load_market(
    data: Any = None,
    *,
    ticker: Any = None,
    start: Any = None,
    end: Any = None,
    exclude: Any = (),
    extra: Any = (),
    interval: str = "1d",
    offline: bool = False,
    date_format: str | None = None,
    columns: Any = None,
    split: Any = (),
    adjusted: bool = False,
    allow_suspects: bool = False,
) -> Market:
    wanted, source = [t.upper() for t in _names(ticker)], "bars in memory"
    if isinstance(data, list | tuple) or (
        isinstance(data, str) and "/" not in data and ".csv" not in data and not Path(data).exists()
    ):
        data, wanted = None, [t.upper() for t in _names(data)]
    if isinstance(data, Market):
        market = data
    else:
        if data is None:
            bars = _bars(Path(__file__).with_name("sample.csv.gz"), "")
            source = "bundled sample (Quandl WIKI prices, public domain)"
        elif isinstance(data, pd.DataFrame):
            bars = _bars(data, wanted[0] if wanted else "DATA")
        elif isinstance(data, Mapping):
            bars = {t: _bars(f, t)[t] for t, f in data.items()}
        else:
            source, path = str(data), Path(data)
            bars = {}
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                bars |= _bars(
                    file, wanted[0] if wanted and file == path else file.name.split(".")[0]
                )
        market = Market.from_bars(bars, source=source)
    for name in wanted:
        if name not in market.tickers:
            raise InputError(f"No prices for {name}.{did_you_mean(name, market.tickers)}")
    market = market.select([t for t in wanted or market.tickers if t not in _names(exclude)])
    extras = list(market.extras)
    for name, spec in (
        extra.items() if isinstance(extra, Mapping) else (e.split("=", 1) for e in extra)
    ):
        what, lag = (
            spec
            if isinstance(spec, tuple)
            else (*spec.split(":"), "1d")[:2]
            if isinstance(spec, str)
            else (spec, "1d")
        )
        is_ticker = isinstance(what, str) and not Path(what).exists()
        table = (
            load_market(what).bars()
            if is_ticker
            else read_table(what).frame.select_dtypes("number")
        )
        is_price = "close" in map(str.lower, map(str, table.columns))
        table = load_market(table).bars() if is_price else table
        extras.append(
            Extra(name, table, table.index + pd.Timedelta(lag.replace("d", "D")), is_price)
        )
    market = replace(market, extras=tuple(extras))
    return (
        market.head(market.index.searchsorted(parse_date(end, "--end"), "right")) if end else market
    )
