"""The errors that a caller may want to catch. Any other comes from a plugin's own code."""

from feeds.errors import InputError

__all__ = ["InputError", "LookAheadError"]


class LookAheadError(Exception):
    """The strategy uses the future, so it gets no performance figures. Commands exit with 3."""
