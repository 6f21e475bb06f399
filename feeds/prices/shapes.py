"""Which columns of a table hold whose prices: one ticker, a long table, a wide one, or trades."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from feeds.errors import InputError
from feeds.intervals import MINUTE, Interval
from feeds.options import parse_ratio
from feeds.prices.quotes import PRICES, Prices, Quotes
from feeds.tables.names import find_roles, is_sure, key, meaning, role_of
from feeds.tables.numbers import tidy
from feeds.tables.table import Table
from feeds.wording import counted, printable, some

Roles = dict[str, str]  # role -> column

_TICKER_LIKE = r"[A-Z0-9^][A-Z0-9.\-=^&_/:]{0,19}(?: [A-Z]{2} Equity| Index)?"
_NOT_TICKERS = {"bid", "ask", "mid", "prev", "previous", "adj", "adjusted", "pre", "yesterday"}
_BAR_ROLES = (*PRICES, "volume")
_EVENTS = ("dividend", "split", "gain", "ret")
_NUMERIC_ROLES = (*_BAR_ROLES, *(f"adj_{role}" for role in _BAR_ROLES), *_EVENTS)
_SIGNED = ("prc", "dlyprc", "mthprc", "curprc")  # CRSP's minus marks a quote; Kiwoom's a fall
_CURRENCY_SIGNS = {"GBp": "GBX", "p": "GBX", "£": "GBP", "€": "EUR", "US$": "USD"}
_NO_FIGURE = r"(?i)column \d+|unnamed: \d+|(adj\W?)?(open|high|low|close|volume)|true_open"
_KRAKEN_FIGURES, _BINANCE_FIGURES = 6, 11
_EXAMPLE = "--columns date,open,high,low,close,volume (in the file's order, with - to skip one)"


class NotPricesError(InputError):
    """The table was read, but it is not one of prices."""


def prices_in(table: Table, ticker: str) -> Prices:
    """The quotes in a table. `ticker` names them if the table does not."""
    frame = table.frame
    if not isinstance(frame.index, pd.DatetimeIndex):
        error = InputError if "close" in find_roles(frame) else NotPricesError
        raise error(
            f"{table.name} has no column of dates among {some(frame)}. "
            "Name it with --columns date=NAME, and give its form with --date-format."
        )
    prices = Prices(table.name, [], list(table.notes), dict(table.understood))
    if not find_roles(frame).keys() & {"close", "adj_close"} and _has_losses(frame):
        raise NotPricesError(
            f"{table.name} has many figures below zero, and no closing price among {some(frame)}. "
            "If it holds returns, add --returns percent or fraction; or else name the close with "
            "--columns close=NAME."
        )
    by_ticker = _columns_by_ticker(frame) or _wide_closes(table)
    if by_ticker:
        prices.quotes = [_listed(_quotes(table, name, roles)) for name, roles in by_ticker.items()]
        fields = ", ".join(next(iter(by_ticker.values())))
        prices.understood["columns"] = f"{fields} for each of {counted(len(by_ticker), 'ticker')}"
        if odd := [name for name in by_ticker if not re.fullmatch(_TICKER_LIKE, name)]:
            prices.notes.append(f"Took {some(odd)} for tickers. If they are not, add --columns.")
        return prices
    roles = _named_roles(table) if table.has_header else _roles_by_position(table)
    prices.understood["columns"] = ", ".join(f"{role} = {name}" for role, name in roles.items())
    prices.notes += _overlooked_prices(table, roles)
    if unused := [name for name in frame if name not in roles.values()]:
        prices.understood["other columns"] = some(unused)
    quotes = _quotes(table, _own_ticker(table, roles) or ticker, roles)
    others = (name for name in _figures(frame[unused]) if not re.fullmatch(_NO_FIGURE, name))
    # A dot marks the columns of an outside series.
    quotes = replace(quotes, others={n.replace(".", "_"): frame[n].to_numpy(float) for n in others})
    prices.quotes = _by_ticker(table, quotes, roles["ticker"]) if "ticker" in roles else [quotes]
    for name in find_roles(frame).get("currency", [])[:1]:
        codes = pd.Series(frame[name].to_numpy(), table.lines).dropna()
        prices.quotes = [_with_currency(one, codes) for one in prices.quotes]
    if _are_trades(prices.quotes[0], roles):
        prices.quotes = [_minute_bars(trades) for trades in prices.quotes]
        prices.notes.append(f"Joined {counted(len(frame), 'trade')} into 1-minute bars.")
    return prices


def holds_bars(table: Table) -> bool:
    """Whether the table plainly holds one or more tickers' bars, and not other figures."""
    roles = find_roles(table.frame)
    closes = roles.get("close", []) + roles.get("adj_close", [])
    if not table.has_header:
        return len(_figures(table.frame)) >= len(PRICES)
    return any(map(is_sure, closes)) or bool(closes and roles.keys() >= {"high", "low"})


def _figures(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype.kind in "iuf"]


def _columns_by_ticker(frame: pd.DataFrame) -> dict[str, Roles]:
    """Columns such as "Close MSFT" or "MSFT.Close", where no column is plainly the close."""
    if any((meaning(name) or ())[:2] in ((0, "close"), (0, "adj_close")) for name in frame):
        return {}
    layouts = []
    for field_first in (True, False):
        layout: dict[str, Roles] = {}
        for name in _figures(frame):
            cuts = [(name[: cut.start()], name[cut.end() :]) for cut in re.finditer("[ ._]+", name)]
            for field, ticker in cuts[::-1] if field_first else [cut[::-1] for cut in cuts]:
                field, ticker = field.strip("()', "), ticker.strip("()', ")
                found = meaning(field)
                if found and found[0] == 0 and found[1] in _NUMERIC_ROLES and ticker:
                    if key(ticker) not in _NOT_TICKERS and _may_name_ticker(name, ticker):
                        layout.setdefault(ticker, {})[found[1]] = name
                    break
        layouts.append({name: _settled(roles) for name, roles in layout.items()})
    best = max(layouts, key=lambda layout: sum(map(len, layout.values())))
    best = {ticker: roles for ticker, roles in best.items() if "close" in roles}
    return {} if len(best) == 1 and role_of(next(iter(best.values()))["close"]) else best


def _may_name_ticker(name: str, part: str) -> bool:
    """In "Close BTC" or "PX Close" the rest is decoration alone, but a ticker among others."""
    return not role_of(name) or (part.isupper() and len(part) <= 3 and not name.endswith(")"))


def _wide_closes(table: Table) -> dict[str, Roles]:
    """One column of closes for each ticker. LOW and NAV are tickers too."""
    frame, names = table.frame, _figures(table.frame)
    if not table.has_header or len(names) < 2 or holds_bars(table):
        return {}
    if any(role_of(name) == "ticker" and name not in names for name in frame):
        return {}
    known = [name for name in names if role_of(name)]
    are_tickers = np.mean([bool(re.fullmatch(_TICKER_LIKE, name)) for name in names]) > 0.8
    if are_tickers and len(known) * 2 > len(names):
        return {}
    if not are_tickers and (known or _looks_like_bars(frame[names].dropna().to_numpy(float))):
        return {}
    if ((frame[names] <= 0).sum() > 1 + frame[names].count() / 100).any():
        return {}
    return {name: {"close": name} for name in names}


def _looks_like_bars(values: np.ndarray) -> bool:
    """Whether one column stays just above two others, as a high does, under unknown headings."""
    values = values[:500, :12]
    above = (values[:, :, None] >= values[:, None, :]) & (
        values[:, :, None] < 1.2 * values[:, None]
    )
    return len(values) > 0 and bool(((above.mean(axis=0) > 0.95).sum(axis=1) >= 3).any())


def _named_roles(table: Table) -> Roles:
    frame, figures = table.frame, _figures(table.frame)
    claims = find_roles(frame)
    for role in (*PRICES, "adj_close"):
        first, *others = claims.get(role, [""])
        if rival := next((name for name in others if not frame[name].equals(frame[first])), None):
            raise InputError(
                f"{table.name} has two columns for the {role}, {first!r} and {rival!r}. "
                f"Choose one with --columns '{role}={first}'."
            )
    roles = {role: names[0] for role, names in claims.items() if role in _NUMERIC_ROLES}
    if traded := [name for name in figures if role_of(name) == "volume" and frame[name].any()]:
        roles["volume"] = find_roles(traded)["volume"][0]  # MetaTrader's VOL is often all zeros
    roles = _settled(roles)
    if key(roles.get("close", "")) not in _SIGNED:
        roles.pop("ret", None)  # only CRSP's is known to hold the dividends
    if not roles and len(figures) == 1:
        roles = {"close": figures[0]}
    if "close" not in roles:
        error = InputError if len(roles) > 1 else NotPricesError
        raise error(
            f"{table.name} has no closing price among {some(frame) or 'its columns'}. "
            f"Name it with --columns close=NAME, or name them all with {_EXAMPLE}."
            + ("" if "".join(frame).isascii() else " If they look garbled, save the file as UTF-8.")
        )
    if "volume" in roles and {roles["volume"], roles["close"]} <= set(figures):
        roles["volume"] = _shares_traded(frame, roles)
    ticker = claims.get("ticker", [None])[0]
    if ticker and (is_sure(ticker) or frame.index.has_duplicates or key(ticker) == "code"):
        roles["ticker"] = ticker
    return roles


def _has_losses(frame: pd.DataFrame) -> bool:
    return bool((frame[_figures(frame)][:1000] < 0).mean().gt(0.2).mean() > 0.5)


def _with_currency(quotes: Quotes, codes: pd.Series) -> Quotes:
    written = tidy(pd.Series(codes[codes.index.isin(quotes.lines)].unique())).dropna()
    own = written.str.rstrip(".").replace(_CURRENCY_SIGNS).str.upper().unique()
    if len(own) > 1:
        raise InputError(f"{quotes.ticker} has prices in {some(own)}. Keep the rows of one.")
    is_code = len(own) and re.fullmatch("[A-Z]{3}", own[0])
    return replace(quotes, currency=own[0]) if is_code else quotes


def _shares_traded(frame: pd.DataFrame, roles: Roles) -> str:
    """A "Volume" that is another column times the price counts money, and the other one shares."""
    sample = frame.tail(200)
    shares = sample[roles["volume"]] / sample[roles["close"]]
    for name in _figures(frame):
        if name not in roles.values() and (sample[name] / shares).between(0.9, 1.1).mean() > 0.8:
            return name if abs(sample[roles["close"]].median() - 1) > 0.2 else roles["volume"]
    return roles["volume"]


def _overlooked_prices(table: Table, roles: Roles) -> list[str]:
    """A note on unknown columns that may be a missing price. Garbled ones stop the run."""
    frame, figures = table.frame, _figures(table.frame)
    absent = [role for role in PRICES if role not in roles]
    if not absent or roles["close"] not in figures:
        return []
    close = frame[roles["close"]]
    unknown = (name for name in figures if not role_of(name) and name not in roles.values())
    alike = [
        name for name in unknown if frame[name].between(0.8 * close, 1.25 * close).mean() > 0.9
    ]
    if len(absent) < 3 and (garbled := [name for name in alike if not name.isascii()]):
        raise InputError(
            f"{table.name} has no {absent[0]}, unless it is {garbled[0]!r}. Name the columns with "
            f"--columns '{absent[0]}={garbled[0]}', or save the file as UTF-8 if that is garbled."
        )
    note = (
        f"Found no {' or '.join(absent)}. If among {some(alike)}, add --columns {absent[0]}=NAME."
    )
    return [note] if alike else []


def _settled(roles: Roles) -> Roles:
    """Adjusted columns stand in for quoted ones that are not there."""
    if "close" not in roles and "adj_close" in roles:
        adjusted = {role: roles[f"adj_{role}"] for role in PRICES if f"adj_{role}" in roles}
        if "open" in roles and "adj_open" not in roles:  # opens on another scale would be false
            adjusted = {"close": roles["adj_close"]}
        roles = {role: name for role, name in roles.items() if role not in PRICES} | adjusted
    return {role: name for role, name in roles.items() if role[4:] not in ("open", "high", "low")}


def _roles_by_position(table: Table) -> Roles:
    """Without a header: open, high, low, close and volume, if the figures bear that out."""
    frame, figures = table.frame, _figures(table.frame)
    order = _BAR_ROLES if len(figures) >= len(PRICES) else ("close",)
    roles = dict(zip(order, figures, strict=False))
    spare = [name for name in figures[len(roles) :] if frame[name].nunique() > 1]
    counts_trades = len(figures) == _KRAKEN_FIGURES and "epoch" in table.understood["dates"]
    is_clear = bool(figures) and (not spare or len(figures) == _BINANCE_FIGURES or counts_trades)
    if is_clear and len(roles) > 1:
        open_, high, low, close = (frame[roles[role]] for role in PRICES)
        in_range = (high >= np.maximum(open_, close)) & (low <= np.minimum(open_, close))
        opens_follow = (open_ - close.shift()).abs().sum() <= (close - open_.shift()).abs().sum()
        is_clear = in_range.mean() > 0.8 and opens_follow
        if "volume" in roles:  # or is it an adjusted close?
            is_clear &= not (frame[roles["volume"]] / close).pct_change().abs().median() < 0.001
    if not is_clear:
        raise InputError(f"{table.name} has no header, and its order is not clear. Add {_EXAMPLE}.")
    words = [name for name in frame if name not in figures]
    if words and (frame.index.has_duplicates or frame[words[0]].nunique() == 1):
        roles["ticker"] = words[0]
    return roles


def _own_ticker(table: Table, roles: Roles) -> str | None:
    close = roles["close"]
    for label, row in table.header_rows.items():
        if role_of(label) == "ticker" and isinstance(row.get(close), str):
            return printable(row[close])
    return close if not role_of(close) and re.fullmatch(_TICKER_LIKE, close) else None


def _quotes(table: Table, ticker: str, roles: Roles) -> Quotes:
    values = {role: _column(table, name, role) for role, name in roles.items() if role != "ticker"}
    faults: dict[int, str] = {}
    for role, name in roles.items():
        if role not in ("split", "ret") and name in table.unreadable:
            text = table.unreadable[name]
            if role != "close":  # Yahoo's page puts "0.24 Dividend" on rows without prices
                text = text[text.index.isin(table.lines[~np.isnan(values["close"])])]
            faults |= {n: str(not_a_number(table, name, n, cell)) for n, cell in text.items()}
    if key(roles["close"]) in _SIGNED:
        if key(roles["close"]) != "curprc":
            values["untraded"] = (values["close"] < 0) * 1.0
        values |= {role: np.abs(values[role]) for role in PRICES if role in values}
    if table.offsets is not None:
        values["offset"] = table.offsets
    yfinance_events = [key(roles.get(role, "")) for role in ("dividend", "split")]
    return Quotes(
        ticker,
        table.frame.index.to_numpy(),
        values,
        table.lines,
        f"{table.name}, {table.line_word}",
        events_applied=yfinance_events[0].startswith("dividends")
        and yfinance_events[1].startswith("stocksplits"),
        kind="adjusted" if role_of(roles["close"]) == "adj_close" else "shares",
        faults=faults,
    )


def _column(table: Table, name: str, role: str) -> np.ndarray:
    cells = table.frame[name]
    if role == "split":  # "2:1" is a ratio too
        written = pd.Series(cells.to_numpy(), table.lines)
        if name in table.unreadable:
            written = written.astype(object).fillna(table.unreadable[name])
        if written.dtype.kind == "O":
            return written.map(lambda text: parse_ratio(str(text))).to_numpy(float)
    if role == "ret":  # its letters and large negative codes say why it is missing
        return pd.to_numeric(cells, errors="coerce").where(lambda known: known > -1).to_numpy(float)
    if cells.dtype.kind not in "iuf":
        row = int(np.argmax(pd.to_numeric(cells, errors="coerce").isna() & cells.notna()))
        raise not_a_number(table, name, table.lines[row], str(cells.iloc[row]))
    return cells.to_numpy(float)


def not_a_number(table: Table, column: str, line: int, text: str) -> InputError:
    return InputError(
        f"{table.name}, {table.line_word} {line}: {text[:40]!r} in column {column!r} is not a "
        "number. Mend the cell or empty it, or choose other columns with --columns."
    )


def _listed(quotes: Quotes) -> Quotes:
    """In a wide table an empty cell only means that the ticker did not trade."""
    is_faulty = np.isin(np.asarray(quotes.lines), list(quotes.faults))
    return quotes.take(~np.isnan(quotes.values["close"]) | is_faulty)


def _by_ticker(table: Table, quotes: Quotes, column: str) -> list[Quotes]:
    cells = table.frame[column]
    codes, written = pd.factorize(cells.astype("Int64") if cells.dtype.kind == "f" else cells)
    spellings = [
        printable(name).lstrip("'").upper() for name in tidy(pd.Series(written)).fillna("")
    ]
    merged, names = pd.factorize(np.array(spellings, dtype=object), sort=True)
    if len(names) == 1:
        return [replace(quotes, ticker=names[0])]
    if (nameless := (codes < 0) & ~np.isnan(quotes.values["close"])).any():
        raise InputError(f"{quotes.place} {table.lines[nameless][0]} has no ticker. Add it.")
    groups = pd.Series(codes).groupby(np.where(codes < 0, -1, merged[codes])).indices
    return [replace(quotes.take(groups[code]), ticker=name) for code, name in enumerate(names)]


def _are_trades(quotes: Quotes, roles: Roles) -> bool:
    """Single prices, perhaps with their sizes, at uneven moments."""
    if roles.keys() - {"ticker", "volume"} != {"close"}:
        return False
    step, gaps = Interval.of(quotes.stamps).length, np.diff(quotes.stamps[:10_000])
    if step < MINUTE and "volume" in roles and not is_sure(roles["close"]):
        return True
    is_uneven = len(gaps) > 5 and np.mean(gaps == step.to_timedelta64()) < 0.5
    return step < 5 * MINUTE and is_uneven and pd.DatetimeIndex(quotes.stamps[:99]).second.any()


def _minute_bars(trades: Quotes) -> Quotes:
    for message in trades.faults.values():
        raise InputError(message)
    minutes = trades.stamps.astype("datetime64[m]").astype(trades.stamps.dtype)
    groups = pd.DataFrame(trades.values).groupby(minutes)
    bars = groups["close"].ohlc()
    for role, how in (("volume", "sum"), ("offset", "first")):
        if role in trades.values:
            bars[role] = groups[role].agg(how)
    first = trades.take(np.searchsorted(minutes, bars.index.to_numpy()))
    values = {role: bars[role].to_numpy() for role in bars}
    return replace(first, stamps=bars.index.to_numpy(), values=values, others={})
