"""`mine round-prices`: price clustering by time of day, after Ohta (2006)."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import ndtr

from backtests.core.text import counted
from backtests.studies.result import Findings
from backtests.studies.source import StudyInput
from backtests.studies.study import SIGNIFICANT, StudyOptions, study
from backtests.studies.wording import p_phrase
from feeds.errors import InputError
from feeds.tables.names import find_column
from feeds.wording import some
from signals.mining.round_prices import EVEN_SHARE, by_time_of_day, clustering, last_digits, on_tick

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_TRADES = 200
_PRICE_NAMES = ("price", "trade price", "last", "close")
_SHARES = ("round_share", "error", "share_of_0", "share_of_5")


class RoundPriceOptions(StudyOptions):
    tick: float = Field(0.01, gt=0, description="the smallest step of price")
    minutes: int = Field(30, ge=1, le=1440, description="length of each stretch of the day")
    price_column: str | None = Field(None, description="by default price, last or close")
    timezone: str | None = Field(
        None, description="if the times are UTC, the exchange's zone, such as America/New_York"
    )


@study()
def round_prices(source: StudyInput, options: RoundPriceOptions) -> Findings:
    """Test whether prices cluster on last digits of 0 and 5, and at which times of day.

    `data` is a table of unadjusted trades, or tickers, whose quoted closes are used. It takes no
    `labels`. Parameters go in as keyword `options`, or in `params`.

    Example:
        import backtests
        print(backtests.studies.round_prices("IBM", start="2002").headline)
    """
    prices = _trades(source, options)
    digits = last_digits(prices.to_numpy(), options.tick)
    whole = clustering(digits)
    if np.isnan(whole["p"]):
        changes = int(np.count_nonzero(np.diff(digits)))
        raise source.too_few("120 changes of price", changes, "Give more trades.")
    buckets = by_time_of_day(digits, prices.index, options.minutes)
    real = whole["p"] <= SIGNIFICANT
    findings = Findings(
        real,
        f"{whole['round_share']:.1%} of the prices end in 0 or 5, where an even spread gives "
        f"{EVEN_SHARE:.0%}: " + ("they cluster." if real else "no sign of clustering."),
    )
    findings.say(
        f"That is over {len(digits):,} trades, give or take {2 * whole['error']:.1%} "
        f"({p_phrase(whole['p'])}).",
        round_share=whole["round_share"],
        p_value=whole["p"],
    )
    if len(buckets) > 1:
        _compare_opening(findings, digits, prices.index, options.minutes)
    findings.table(
        "by_time",
        "By time of day",
        buckets,
        _SHARES,
        note="Trust p rather than the chi-square, which takes repeated prices as independent.",
    )
    shares = pd.DataFrame(
        {"digit": range(10), "share": np.bincount(digits, None, 10) / len(digits)}
    )
    findings.table("digits", "Last digits", shares, ("share",), shown=False)
    findings.picture(
        "Round prices through the day, with two standard errors, and each last digit's share",
        partial(_draw, buckets, shares),
    )
    return findings


def _trades(source: StudyInput, options: RoundPriceOptions) -> pd.Series:
    """Quoted prices on the tick, in time order for each symbol."""
    if source.names_prices:
        table = source.quoted_closes()
    else:
        read = source.table()
        table = source.frame(read, dated=True)
        if "UTC" in read.understood.get("dates", "") and not options.timezone:
            source.note("Times are UTC. For the exchange's, add --param timezone=America/New_York.")
    column = find_column(table, options.price_column, _PRICE_NAMES, "price_column")
    if column is None:
        raise InputError(
            f"Which of {some(table.columns)} is the price? Name it with --param price_column=NAME."
        )
    symbol = find_column(table, None, ("symbol", "ticker"))
    table = table if symbol is None else table.sort_values(symbol, kind="stable")
    quoted = pd.to_numeric(table[column], errors="coerce")
    if unpriced := (~quoted.gt(0)).sum():
        source.note(f"Left out {counted(unpriced, 'row')} without a price.")
    table, prices = table[quoted > 0], quoted[quoted > 0]
    regular = on_tick(prices.to_numpy(), options.tick)
    # Of prices in sixteenths only the quarters are whole cents, and those are all round.
    months = [table.index.to_period("M"), *([] if symbol is None else [table[symbol].to_numpy()])]
    usable = pd.Series(regular).groupby(months, dropna=False).transform("mean").to_numpy() > 0.7
    if len(prices) and not usable.any():
        raise InputError(
            f"Only {regular.mean():.0%} of the prices are multiples of {options.tick:g}. Give "
            "unadjusted prices, or the market's own tick with --param tick=X."
        )
    if not usable.all():
        source.note(
            f"Left out {counted((~usable).sum(), 'trade')} of months that had another tick, or "
            "whose prices were adjusted."
        )
    if between := (usable & ~regular).sum():
        source.note(f"Left out {counted(between, 'trade')} between ticks.")
    prices = prices[usable & regular]
    steps = np.gcd.reduce(np.round(prices.to_numpy() / options.tick).astype(np.int64))
    if steps > 1 and prices.nunique() > 1:
        raise InputError(
            f"Every price is a multiple of {steps * options.tick:g}, which would pass for "
            f"clustering. Give --param tick={steps * options.tick:g}."
        )
    if options.timezone:
        try:
            prices = prices.tz_localize("UTC").tz_convert(options.timezone).tz_localize(None)
        except (KeyError, ValueError, OSError):
            raise InputError(
                f"timezone={options.timezone} is not known. Write it as America/New_York."
            ) from None
    return source.using(prices.to_frame(), least_rows=_FEWEST_TRADES).iloc[:, 0]


def _compare_opening(
    findings: Findings, digits: np.ndarray, times: pd.DatetimeIndex, minutes: int
) -> None:
    opens = pd.Series(times).groupby(times.normalize()).transform("min").to_numpy()
    early = np.asarray(times - opens < pd.Timedelta(minutes=minutes))
    if early.all():
        return
    opening, rest = clustering(digits[early]), clustering(digits[~early])
    gap = opening["round_share"] - rest["round_share"]
    p_value = 2 * ndtr(-abs(gap) / np.hypot(opening["error"], rest["error"]))
    findings.say(
        f"The share is {opening['round_share']:.1%} in each day's first {minutes} minutes of "
        f"trades and {rest['round_share']:.1%} after them ({p_phrase(p_value)} for the gap).",
        opening_share=opening["round_share"],
        later_share=rest["round_share"],
        opening_p_value=p_value,
    )


def _draw(buckets: pd.DataFrame, shares: pd.DataFrame, figure: "Figure") -> None:
    day, digits = figure.subplots(1, 2, width_ratios=(2, 1))
    day.errorbar(buckets["time"], 100 * buckets["round_share"], 200 * buckets["error"], marker="o")
    day.axhline(100 * EVEN_SHARE, color="0.4", linestyle=":")
    day.set_xticks(buckets["time"][:: -(-len(buckets) // 8)])
    day.set(ylabel="ending in 0 or 5 (%)", ylim=(0, None))
    digits.bar(shares["digit"], 100 * shares["share"])
    digits.axhline(10, color="0.4", linestyle=":")
    digits.set(xticks=range(10), xlabel="last digit", ylabel="trades (%)")
