"""From whatever the user has to a checked `Market`."""

from dataclasses import replace
from functools import partial
from typing import Any

from feeds.currencies import in_one_currency
from feeds.errors import InputError
from feeds.intervals import Interval
from feeds.labels import with_groups
from feeds.market import Market
from feeds.members import with_members
from feeds.options import Span, for_each_name, match_names, parse_names, parse_splits
from feeds.outside import load_extra, parse_extras
from feeds.prices.building import build_market
from feeds.resampling import resample
from feeds.settings import DataOptions, taking
from feeds.sources import chosen, gather
from feeds.wording import when
from feeds.zones import Clock, stamps_on


@taking(DataOptions)
def load_market(data: Any = None, *, allow_suspects: bool = False, **options: Any) -> Market:
    """Checked, adjusted bars.

    `data` is a file or folder, a DataFrame, a mapping of ticker to DataFrame, a `Market`, or
    tickers; with neither `data` nor `ticker`, the bundled sample. `allow_suspects` notes suspect
    prices instead of stopping. Bars before `start` stay, as they serve for training.

    Example:
        from feeds import load_market
        bars = load_market("MSFT", end="2010-12-31", interval="1wk").bars()
    """
    return read_market(data, DataOptions.checked(options), allow_suspects)


def read_market(data: Any, options: DataOptions, allow_suspects: bool = False) -> Market:
    span, specs = Span.parse(options.start, options.end), parse_extras(options.extra)
    wanted = None if options.interval is None else Interval.parse(options.interval)
    if isinstance(data, Market):
        if options.split or options.currency or options.timezone or options.returns:
            raise InputError(
                "A Market is adjusted already. Give `split`, `currency`, `timezone` and `returns` "
                "when loading its source."
            )
        market = _narrowed(data, parse_names(options.ticker), parse_names(options.exclude), span)
    else:
        parse_splits(options.split)  # a mistake in it need not wait for a download
        prices = gather(data, options, span, wanted)
        known = [*(one.ticker for one in prices.quotes), *(spec.name for spec in specs)]
        named = for_each_name(options.timezone).keys() - {"", *options.names_beside_the_prices()}
        match_names(named, known, "--timezone", "the tickers and outside series")
        market = build_market(prices, span, options, allow_suspects)
        zones = {one.ticker: one.zone for one in prices.quotes if one.zone and one.is_download}
        market = replace(market, understood=tuple(prices.understood.items()), zones=zones)
        rates = partial(_rates, options)
        market = in_one_currency(market, prices.quotes, options, rates, may_mix=allow_suspects)
    if wanted is not None:
        market = resample(market, wanted, options.calendar)
    if span.first is not None and span.first > market.index[-1]:
        raise InputError(
            f"--start {when(span.first)} is after the last bar of {market.source}, "
            f"{when(market.index[-1])}. Use an earlier --start."
        )
    if options.labels is not None:
        market = with_groups(market, options.labels)
    for spec in specs:
        series, notes = load_extra(spec, market, span, options)
        others = tuple(other for other in market.extras if other.name != spec.name)
        market = replace(market, extras=(*others, *series), notes=(*market.notes, *notes))
    return market if options.members is None else with_members(market, options)


def on_the_clock_of(market: Market, main: Market) -> Market:
    """Intraday bars with their stamps as `main` shows them."""
    if not all(Interval.of(one.index).is_intraday for one in (market, main)):
        return market
    own, other = (Clock(one.tickers[0], one.index, one.timezone) for one in (market, main))
    return replace(market, index=stamps_on(own, other).rename("date"), timezone=main.timezone)


def _rates(options: DataOptions, source: Any) -> Market:
    def read(form: str | None) -> Market:
        reading = DataOptions(offline=options.offline, date_format=form, adjusted=True)
        market = build_market(gather(source, reading, Span(), None), Span(), reading, True)
        for suspicion in market.suspicions:
            raise InputError(f"{suspicion.note} Mend them.")
        return market

    return options.with_dates_settled(read)


def _narrowed(market: Market, wanted: list[str], unwanted: list[str], span: Span) -> Market:
    if wanted or unwanted:
        market = market.select(chosen(market.tickers, wanted, unwanted, market.source))
    if not (count := span.count(market.index)):
        raise InputError(
            f"--end is before the first bar, {when(market.index[0])}. Use a later one."
        )
    return market if count == len(market) else market.head(count)
