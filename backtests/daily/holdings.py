"""What the user really holds, by this run's tickers."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from backtests.daily.exports import Statement, read_statement
from feeds.errors import InputError, did_you_mean
from feeds.market import Market
from feeds.wording import some

Holdings = Mapping[str, float] | str | os.PathLike[str]

_ISIN = re.compile(r"[A-Z]{2}[A-Z0-9]{9}\d")


class Owned(NamedTuple):
    shares: np.ndarray  # as quoted
    cash: float
    outside: dict[str, float]  # the positions that are none of the strategy's


def parse_symbols(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    """The ticker that each of the broker's symbols stands for."""
    if isinstance(given, Mapping):
        return dict(given)
    pairs = [text.partition("=") for text in ([given] if isinstance(given, str) else given)]
    if not all(map(all, pairs)):
        raise InputError("--symbol takes the broker's name and the ticker: US5949181045=MSFT.")
    return {theirs.strip(): ours.strip() for theirs, _, ours in pairs}


def owned_in(holdings: Holdings, symbols: Mapping[str, str], market: Market) -> Owned:
    statement = _given(holdings) if isinstance(holdings, Mapping) else read_statement(holdings)
    columns = {_spelling(ticker): column for column, ticker in enumerate(market.tickers)}
    renamed = {_spelling(theirs): _spelling(ours) for theirs, ours in symbols.items()}
    shares, outside = np.zeros(len(market.tickers)), dict[str, float]()
    for symbol, amount in statement.positions:
        if (name := renamed.get(_spelling(symbol), _spelling(symbol))) in columns:
            shares[columns[name]] += amount
        elif amount:
            outside[symbol] = outside.get(symbol, 0.0) + amount
    unheld = [ticker for ticker, held in zip(market.tickers, shares, strict=True) if not held]
    _refuse_lookalikes([one for one in outside if _spelling(one) not in renamed], unheld, symbols)
    if statement.cash is None:
        hint = next(filter(None, (did_you_mean(one, market.tickers) for one in outside)), "")
        raise InputError(
            f"The holdings do not say how much cash there is. Add a row such as CASH,0.{hint}"
        )
    if statement.currency and market.currency and statement.currency != market.currency:
        raise InputError(
            f"The holdings' cash is in {statement.currency}, and the prices are in "
            f"{market.currency}. Add --currency {statement.currency}."
        )
    return Owned(shares, statement.cash, outside)


def _given(holdings: Mapping[str, float]) -> Statement:
    for name, amount in holdings.items():
        if not (isinstance(amount, int | float | np.number) and np.isfinite(amount)):
            raise InputError(f"The holdings give '{amount}' for {name}. Write a number.")
    rows = [(str(name).strip(), float(amount)) for name, amount in holdings.items()]
    cash = [amount for name, amount in rows if name.upper() == "CASH"]
    return Statement([row for row in rows if row[0].upper() != "CASH"], sum(cash) if cash else None)


def _spelling(symbol: str) -> str:
    """Brokers write BRK.B, BRK/B or BRK B, and a spreadsheet drops the zeros of 0050."""
    return re.sub(r"[-./ ]", ".", symbol.strip().upper()).lstrip("0")


def _refuse_lookalikes(outside: list[str], unheld: list[str], symbols: Mapping[str, str]) -> None:
    """A holding that went unrecognised would be bought a second time."""
    listings = {_spelling(ticker).rpartition(".")[0]: ticker for ticker in unheld}
    for symbol in outside:
        if ticker := listings.get(_spelling(symbol)):
            raise InputError(
                f"The holdings have {symbol}, which may be this run's {ticker}. Say so with "
                f"--symbol {symbol}={ticker}, or that it is not with --symbol {symbol}=other."
            )
    if unheld and not symbols and (isins := list(filter(_ISIN.fullmatch, outside))):
        raise InputError(
            f"The holdings name {some(isins, 3)} by ISIN. Say which are this run's, as in --symbol "
            f"{isins[0]}={unheld[0]}; or that none is, with --symbol {isins[0]}=other."
        )
