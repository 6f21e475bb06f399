"""A library of named, causal, scale-free features, and helpers that compare tickers."""

from signals.features.across import neutralise, rank
from signals.features.catalogue import CATALOGUE
from signals.features.tables import describe, of

NAMES = tuple(CATALOGUE)

__all__ = ["NAMES", "describe", "neutralise", "of", "rank"]
