"""What else would explain a run that beat luck, and how to settle it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from backtests.core.errors import no_exit
from backtests.core.progress import hushed
from backtests.core.records import Doubt, Luck
from backtests.core.text import counted, percent, stamp
from backtests.engine.account import Account
from backtests.engine.pipeline import Pipeline, Run
from backtests.evidence.capacity import impact_drag
from backtests.evidence.gain import gains_of
from backtests.evidence.luck import SIGNIFICANCE, LuckTest
from backtests.evidence.mirror import Mirror
from backtests.evidence.unmirrored import Unmirrored, redated, watched
from feeds.market import Market
from strategies.core.trading.book import CLOSE, NEVER

_CLEAR_ERRORS = 2.33  # a one-sided 1% test
_ENDING_A_YEAR, _MOST_UNPRICED = 0.005, 0.1  # an index loses several times as many members


@dataclass(frozen=True)
class DoubtChecks:
    """`pipeline` is the strategy as it stands, and `others` its other settings that were tried."""

    account: Account
    pipeline: Pipeline
    luck: Luck
    test: LuckTest
    others: int = 0

    def doubts(self) -> dict[Doubt, str]:
        """Each cause, with a sentence on it."""
        found: dict[Doubt, str | None] = {
            "survivors": self._survivors(),
            "next_price": self._next_price(),
            "not_rerun": self._not_rerun(),
            "searched": self._searched(),
            "too_large": self._too_large(),
        }
        return {doubt: sentence for doubt, sentence in found.items() if sentence}

    def _survivors(self) -> str | None:
        if not only_survivors(self.account):
            return None
        correction = (self.luck.p_adjusted or self.luck["p_value"]) / self.luck["p_value"]
        p_value = min(1.0, self.test(self.account, held=True)["p_value"] * correction)
        if p_value <= SIGNIFICANCE:
            return None
        remedy = "give --members FILE, or --members all to vouch that the list is no hindsight"
        if self.account.window.market.members is not None:
            remedy = "add the prices of the members that are missing"
        return (
            "Hardly a ticker ends early, so these are survivors, and knowing which ones won would "
            f"do as well (p = {p_value:.2g}): {remedy}."
        )

    def _next_price(self) -> str | None:
        if self._keeps_its_gain(one_bar_late(self.account), self.account):
            return None
        if _same_decisions(self._again, self._on_a_mirror[0]):
            return None
        return (
            "The gain is gone when every fill is one bar later, as it would be if it came from "
            "stale prices or the bounce between bid and ask: test it forward with `backtests next`."
        )

    def _not_rerun(self) -> str | None:
        plugin, window = self.pipeline.plugin, self.account.window
        unseen = plugin.first_unseen_day
        if unseen and window.index[0] < unseen:
            return (
                f"The window starts before the rule was fixed, on {stamp(plugin.known_from)}: "
                "leave out --start."
            )
        outside = self._on_a_mirror[1]
        if outside.prices:
            return (
                f"It {outside.prices}, so the reruns could not hide the real prices from it: use "
                "the bars that it is given, and pass any others with --extra."
            )
        given = [f"was given its {one.was_given}" for one in plugin.signals if one.was_given]
        if unseen or not (cause := next(iter(given), None) or outside.other or self._lacking()):
            return None
        return (
            f"It {cause}, which the reruns could not make anew: move that work into the plugin, or "
            "set known_from to the day on which it was fixed."
        )

    def _lacking(self) -> str | None:
        """What it looks up by date fails in other years. A file's columns may be hindsight."""
        window = self._again.account.window
        if not self._gains_with(*redated(self.pipeline, window)):
            return "gains only on these very dates, so it draws on something besides its bars"
        bare = window.market.without_own_columns()
        if bare is not window.market and not self._gains_with(self.pipeline, bare):
            return "needs the other columns of the price file"
        return None

    def _gains_with(self, pipeline: Pipeline, market: Market) -> bool:
        with suppress(Exception), hushed(), no_exit():
            return self._keeps_its_gain(pipeline(market).account, self._again.account)
        return False

    def _searched(self) -> str | None:
        corrected = (self.luck.p_adjusted or self.luck["p_value"]) * (self.others + 1)
        if corrected <= SIGNIFICANCE + 1e-12:
            return None
        more = "" if self.luck.matches else ", or raise --reruns"
        return (
            f"It was tried on this data with {counted(self.others, 'other setting')}, and allowing "
            f"for that p = {min(corrected, 1):.2g}: put them all in one `backtests sweep`{more}."
        )

    def _too_large(self) -> str | None:
        impact = impact_drag(self.account)
        if not 0 < self.luck["gain"] - self.luck["cost_drag"] <= impact:
            return None
        return (
            f"Orders of this size would move the prices by about {percent(impact)} a year more, "
            "which takes the gain: try less --cash."
        )

    def _keeps_its_gain(self, changed: Account, original: Account) -> bool:
        """Whether half of the lead over the reruns is left, or enough to stand by itself."""
        by_luck = np.mean([one for one in self.luck.rerun_statistics if one is not None])
        left, whole = (gains_of(one).score.statistic - by_luck for one in (changed, original))
        return bool(left >= min(whole - abs(whole) / 2, _CLEAR_ERRORS))

    @cached_property
    def _again(self) -> Run:
        with hushed():
            return self.pipeline(self.account.window.market, keep_walks=True)

    @cached_property
    def _on_a_mirror(self) -> tuple[Run | None, Unmirrored]:
        window = self._again.account.window
        mirror = Mirror(window.market, window.terms)(np.random.default_rng([self.test.seed, 3]))
        with hushed():
            return watched(self.pipeline, mirror, window)


def only_survivors(account: Account) -> bool:
    """Whether hardly a ticker ends early, and nothing says that the list is whole."""
    window, market = account.window, account.window.market
    is_whole = market.members is not None and market.unpriced_members < _MOST_UNPRICED
    ended = np.mean(window.tape.delisted_at != NEVER)
    return len(market.tickers) > 1 and not is_whole and bool(ended < _ENDING_A_YEAR * window.years)


def one_bar_late(account: Account) -> Account:
    """The same orders on each ticker's next bar: at its open if they met an open, or its close.

    The equity stays the real one, so this is good for weights and gains alone.
    """
    tape, fills = account.window.tape, account.fills.copy()
    bars, columns = fills["bar"], fills["ticker"]
    rows = np.where(np.isnan(tape.open), len(tape.open), np.arange(len(tape.open))[:, None])
    following = np.minimum.accumulate(rows[::-1])[::-1][
        np.minimum(bars + 1, len(rows) - 1), columns
    ]
    later = np.where(following < len(rows), following, bars)
    at_open = np.isclose(fills["quote"], tape.open[bars, columns], 1e-9, 0) & (later > bars)
    at_open &= fills["kind"] != CLOSE
    fills["quote"] = np.where(at_open, tape.open[later, columns], tape.mark[later, columns])
    fills["bar"] = later
    return replace(account, fills=fills)


def _same_decisions(real: Run, mirrored: Run | None) -> bool:
    """A model learns from prices whatever it goes by, so there its features are what counts."""
    if mirrored is None:
        return False
    if real.targets is None or mirrored.targets is None:
        one, other = (run.account.fills for run in (real, mirrored))
        return all(np.array_equal(one[name], other[name]) for name in ("bar", "ticker"))
    if walks := real.targets.walks:
        others = mirrored.targets.walks
        return all(walk.features.equals(others[ticker].features) for ticker, walk in walks.items())
    tables = (run.targets.tables().values() for run in (real, mirrored))  # type: ignore[union-attr]
    return all(np.allclose(a, b, equal_nan=True) for a, b in zip(*tables, strict=True))
