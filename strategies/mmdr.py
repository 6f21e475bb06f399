"""Relational rule discovery (MMDR), after Kovalerchuk and Vityaev."""

from signals import MMDR
from strategies import SignalStrategy, Trading


class MMDRStrategy(SignalStrategy):
    """Trades on rules that compare this week with past weeks, and stays out when they disagree."""

    signal = MMDR()
    # A forecast speaks of the whole horizon.
    trading = Trading(hold_bars=signal.horizon, allow_short=False)
