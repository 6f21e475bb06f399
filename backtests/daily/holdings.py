"""What the user really holds, by this run's tickers."""

import os
import re
from collections.abc import Iterable, Mapping
from shlex import quote
from typing import NamedTuple

import numpy as np

from backtests.daily.exports import Statement, read_statement
from feeds.errors import InputError, did_you_mean
from feeds.market import Market
from feeds.wording import some

Holdings = Mapping[str, float] | str | os.PathLike[str]

_ISIN = re.compile(r"[A-Z]{2}[A-Z0-9]{9}\d")
_CLASS_MARK = re.compile(r"\.(?=[ABC]$)")
_OPTION = re.compile(r"[A-Za-z].*\d.*\d{2}.*[CP]\b|[A-Za-z] *\d{6}[CP]\d")


class Owned(NamedTuple):
    shares: np.ndarray  # as quoted
    cash: float
    outside: dict[str, float]  # the positions that are none of the strategy's
    notes: list[str]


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
    # Fidelity writes BRKB. A ticker that is itself spelled so comes first.
    ours = {_CLASS_MARK.sub("", name): name for name in columns} | {name: name for name in columns}
    ours |= renamed
    for symbol, amount in statement.positions:
        if (name := ours.get(_spelling(symbol), "")) in columns:
            if len(found := statement.currencies.get(symbol, ())) > 1:
                raise InputError(
                    f"The holdings have {symbol} in {some(sorted(found))}, which are different "
                    "listings. Keep only the row of this run's."
                )
            shares[columns[name]] += amount
        elif amount:
            outside[symbol] = outside.get(symbol, 0.0) + amount
    named = {*renamed.values()}
    unheld = [ticker for ticker, held in zip(market.tickers, shares, strict=True) if not held]
    unsure = [ticker for ticker in unheld if _spelling(ticker) not in named]
    _refuse_misspelt({a: b for a, b in symbols.items() if _spelling(b) not in columns}, unsure)
    _refuse_lookalikes([one for one in outside if _spelling(one) not in renamed], unsure)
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
    shorts = [name for name, count in outside.items() if count < 0 and not _OPTION.search(name)]
    owed = sum(abs(statement.values.get(name, 0.0)) for name in shorts)
    notes = [f"{owed:,.2f} of the cash is kept back, to cover {some(shorts)}."] * bool(owed)
    if unvalued := [name for name in shorts if name not in statement.values]:
        notes.append(f"All the cash is used, though some may be owed for {some(unvalued)}.")
    return Owned(shares, statement.cash - owed, outside, notes)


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


def _stem(symbol: str) -> str:
    """MSFT for NASDAQ:MSFT, US.MSFT, MSFT.US and MSFT NASDAQ.NMS. A class of shares stays."""
    bare = re.sub(r"^([A-Z]+:(?!X[A-Z]{3}$|[A-Z]{2}$)|US\.)", "", symbol.strip().upper())
    return re.sub(r"[.:_(](?![ABC](\.|$)).*", "", _spelling(bare))


def _refuse_misspelt(strangers: Mapping[str, str], unsure: list[str]) -> None:
    for theirs, ours in strangers.items():
        if ours.lower() != "other" and (hint := did_you_mean(ours, unsure)):
            raise InputError(
                f"--symbol {theirs}={ours} names none of this run's tickers.{hint} For a holding "
                f"that is no part of it, write {theirs}=other."
            )


def _refuse_lookalikes(outside: list[str], unsure: list[str]) -> None:
    """A holding that went unrecognised would be bought a second time."""
    stems = {_stem(ticker): ticker for ticker in unsure}
    for symbol in outside:
        if (ticker := stems.get(_stem(symbol))) and not _OPTION.search(symbol):
            raise InputError(
                f"The holdings have {symbol}, which may be this run's {ticker}. Say so with "
                f"--symbol {quote(f'{symbol}={ticker}')}, or that it is not with "
                f"--symbol {quote(f'{symbol}=other')}."
            )
    if unsure and (isins := list(filter(_ISIN.fullmatch, outside))):
        raise InputError(
            f"The holdings name {some(isins, 3)} by ISIN. Give that of {some(unsure, 3)}, held or "
            f"not, as in --symbol {isins[0]}={unsure[0]}; or set each holding aside, as in "
            f"--symbol {isins[0]}=other."
        )
