"""From whatever the user has to a checked `Market`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from feeds.errors import InputError
from feeds.intervals import Interval, resample
from feeds.market import Market
from feeds.members import with_members
from feeds.options import Day, Names, Span, parse_names, parse_splits
from feeds.outside import Extras, load_extra, parse_extras
from feeds.prices.building import build_market
from feeds.sources import chosen, gather
from feeds.tables.names import Columns
from feeds.wording import when


def load_market(
    data: Any = None,
    *,
    ticker: Names = None,
    start: Day | None = None,
    end: Day | None = None,
    exclude: Names = (),
    extra: Extras = (),
    members: Any = None,
    interval: str | None = None,
    offline: bool = False,
    date_format: str | None = None,
    columns: Columns = None,
    split: str | Iterable[str] | None = (),
    adjusted: bool = False,
    allow_suspects: bool = False,
) -> Market:
    """Checked, adjusted bars.

    `data` is a file or folder, a DataFrame, a mapping of ticker to DataFrame, a `Market`, or
    tickers; with neither `data` nor `ticker`, the bundled sample. `end` is inclusive and cuts the
    bars. `start` is only checked, since earlier bars serve for training. `interval` joins bars
    into longer ones; without it files keep their own bars and tickers are daily. `adjusted`
    vouches that no jump is a split. `allow_suspects` notes suspect prices instead of stopping.
    `members` is a table of `ticker,start_date,end_date`, or "all".
    """
    span, specs = Span.parse(start, end), parse_extras(extra)
    wanted = None if interval is None else Interval.parse(interval)
    splits = parse_splits(split)
    if isinstance(data, Market):
        if splits:
            raise InputError("A Market is adjusted already. Give `split` when loading its source.")
        market = _narrowed(data, parse_names(ticker), parse_names(exclude), span)
    else:
        prices = gather(
            data,
            ticker=ticker,
            exclude=exclude,
            span=span,
            interval=wanted,
            offline=offline,
            date_format=date_format,
            columns=columns,
        )
        market = build_market(prices, span, splits, vouched=adjusted, allow_suspects=allow_suspects)
    if wanted is not None:
        market = resample(market, wanted)
    if span.first is not None and span.first > market.index[-1]:
        raise InputError(
            f"--start {when(span.first)} is after the last bar of {market.source}, "
            f"{when(market.index[-1])}. Use an earlier --start."
        )
    for spec in specs:
        series, notes = load_extra(spec, market.index, span, offline, date_format)
        others = tuple(other for other in market.extras if other.name != spec.name)
        market = replace(market, extras=(*others, *series), notes=(*market.notes, *notes))
    return market if members is None else with_members(market, members, date_format)


def _narrowed(market: Market, wanted: list[str], unwanted: list[str], span: Span) -> Market:
    if wanted or unwanted:
        market = market.select(chosen(market.tickers, wanted, unwanted, market.source))
    if not (count := span.count(market.index)):
        raise InputError(
            f"--end is before the first bar, {when(market.index[0])}. Use a later one."
        )
    return market if count == len(market) else market.head(count)
