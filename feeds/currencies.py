"""One currency for a run: pence become pounds, and others are converted at each day's rate."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import DAY, Interval
from feeds.market import Listing, Market
from feeds.options import for_each_name, match_names
from feeds.periods import period_ends
from feeds.prices.quotes import PRICES, Quotes
from feeds.settings import DataOptions
from feeds.wording import some, when

_HUNDREDTHS = {"GBp": "GBP", "GBX": "GBP", "ZAc": "ZAR", "ZAC": "ZAR", "ILA": "ILS", "USX": "USD"}
_SUFFIXES = {  # of Yahoo's tickers, which files are often named after
    "GBp": "L", "ZAc": "JO", "ILA": "TA", "JPY": "T", "HKD": "HK", "CNY": "SS SZ", "KRW": "KS KQ",
    "TWD": "TW TWO", "INR": "NS BO", "AUD": "AX", "NZD": "NZ", "CAD": "TO", "CHF": "SW",
    "SEK": "ST", "NOK": "OL", "DKK": "CO", "BRL": "SA", "MXN": "MX", "SGD": "SI", "TRY": "IS",
    "PLN": "WA", "EUR": "DE PA AS MI MC BR LS HE VI IR",
}  # fmt: skip
_BY_SUFFIX = {suffix: code for code, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_OLDEST_RATE = 10 * DAY


def in_one_currency(
    market: Market,
    quotes: Sequence[Quotes],
    options: DataOptions,
    load: Callable[[Any], Market],
    may_mix: bool,
) -> Market:
    """`load` reads a rate from a ticker or a file. With `may_mix`, only --currency converts."""
    given, others = for_each_name(options.currency), options.names_beside_the_prices()
    others -= {one.ticker.upper() for one in quotes}
    told = {name: _checked(code) for name, code in given.items() if code and name not in others}
    usual, by_ticker = told.pop("", None), {one.ticker: one for one in quotes}
    names = match_names(told, by_ticker, "--currency", market.source)
    told = dict(zip(names, told.values(), strict=True))
    codes = [told.get(name) or _currency_of(by_ticker[name]) or usual for name in market.tickers]
    if not any(codes):
        return market
    if may_mix and not usual and len(set(map(whole_currency, codes))) > 1:
        note = "The tickers may be in several currencies. A backtest puts them in one."
        return replace(market, notes=(*market.notes, note))
    if unknown := [name for name, code in zip(market.tickers, codes, strict=True) if not code]:
        raise InputError(
            f"{market.source} has prices in {some(set(filter(None, codes)))}, but the currency of "
            f"{some(unknown, 5)} is not known. Give the account's with --currency USD, and any "
            f"other with --currency {unknown[0]}=EUR."
        )
    first = str(usual or codes[0])
    wanted, scales, notes = _HUNDREDTHS.get(first, first), {}, []
    for code in dict.fromkeys(map(str, codes)):
        whole, scale = _HUNDREDTHS.get(code, code), 0.01 if code in _HUNDREDTHS else 1.0
        holders = some((t for t, own in zip(market.tickers, codes, strict=True) if own == code), 5)
        scales[code] = np.full(len(market), scale)
        if whole != wanted:
            scales[code] *= _rates(whole + wanted, market.index, options, load, holders)
            notes.append(f"Converted {holders} from {code} to {wanted} at each day's rate.")
        elif code != whole:
            notes.append(f"Took the prices of {holders} as {code}, and put them in {whole}.")
    if not notes:
        return replace(market, currency=wanted)
    scale_by_cell = np.column_stack([scales[str(code)] for code in codes])
    if (unrated := np.isnan(scale_by_cell) & market.has_bar).any():
        last = market.index[unrated.any(axis=1)][-1]
        scale_by_cell[np.ix_(market.index <= last, unrated.any(axis=0))] = np.nan
        notes.append(f"Left out the bars to be converted up to {when(last)}, for want of rates.")
    arrays: Any = {name: getattr(market, name) * scale_by_cell for name in PRICES}
    foreign = {code: Listing(code, pd.Series(scales[code], market.index)) for code in scales}
    listings = {
        ticker: foreign[str(code)]
        for ticker, code in zip(market.tickers, codes, strict=True)
        if code != wanted
    }
    converted = replace(
        market, **arrays, currency=wanted, listings=listings, notes=(*market.notes, *notes)
    )
    return converted.select(market.tickers)


def whole_currency(code: str | None) -> str | None:
    """Pounds for pence."""
    return _HUNDREDTHS.get(code or "", code)


def without_exchange(ticker: str) -> str:
    """VOD for VOD.L. Hong Kong's numbers lose their leading zeros too."""
    symbol, _, suffix = ticker.rpartition(".")
    if not symbol or suffix.upper() not in _BY_SUFFIX:
        return ticker
    return symbol.lstrip("0") if suffix.upper() == "HK" else symbol


def _checked(code: str) -> str:
    if not re.fullmatch("[A-Za-z]{3}", code):
        raise InputError(f"{code[:20]!r} is no currency. Write USD, EUR, or GBp for pence.")
    return code if code in _HUNDREDTHS else code.upper()


def _currency_of(quotes: Quotes) -> str | None:
    if quotes.currency:
        return _checked(quotes.currency)
    _, dot, suffix = quotes.ticker.upper().rpartition(".")
    is_american = quotes.is_download and re.fullmatch(r"[A-Z]+(-[A-Z]|-USD)?", quotes.ticker)
    return _BY_SUFFIX.get(suffix) if dot else "USD" if is_american else None


def _rates(
    pair: str, index: pd.DatetimeIndex, options: DataOptions, load: Callable[..., Market], who: str
) -> np.ndarray:
    """NaN where there is none. An intraday bar gets the day before's: the latest known."""
    files, inverse = for_each_name(options.fx), pair[3:] + pair[:3]
    power = -1 if inverse in files and pair not in files else 1
    try:
        rates = load(files.get(pair if power == 1 else inverse, f"{pair}=X")).bars().close
    except InputError as error:
        raise InputError(
            f"{who} must be converted from {pair[:3]} to {pair[3:]}, but there are no rates. "
            f"Give them with --fx {pair}=FILE. {error}"
        ) from None
    rates = rates.groupby(rates.index.normalize()).last() ** power
    period = Interval.of(rates.index)
    rates, oldest = rates.set_axis(period_ends(rates.index, period)), period.length + _OLDEST_RATE
    days = index.normalize() - DAY * int(Interval.of(index).is_intraday)
    if not rates.index[0] < days[-1] <= rates.index[-1] + oldest:
        raise InputError(
            f"The rates for {pair} run from {when(rates.index[0])} to {when(rates.index[-1])}, but "
            f"the bars end on {when(index[-1])}. Use another --end, or give --fx {pair}=FILE."
        )
    return rates.reindex(days, method="ffill", tolerance=oldest).to_numpy()
