"""Lagged association rules, after Wittman (2002) and Liao and others (2008)."""

from signals import LaggedRules
from strategies import SignalStrategy


class AssociationRules(SignalStrategy):
    """Buys a ticker for a bar when mined rules such as "A fell, so B rises next" point up."""

    signal = LaggedRules()
