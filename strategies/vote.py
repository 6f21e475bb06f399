from typing import Any

from pydantic import Field, field_validator

from signals import Signal, Vote
from strategies import SignalStrategy, Trading
from strategies.core.plugins.discovery import load_plugin


class VoteByName(Vote):
    """A majority of other strategies' signals, such as voters=bias_tree,sma_cross,mine.py."""

    voters: tuple[Signal, ...] = Field(
        ("bias_tree", "filter_tree", "sma_cross"),
        min_length=1,
        validate_default=True,
        description="the signals that vote",
    )

    @field_validator("voters", mode="before")
    @classmethod
    def _load_names(cls, voters: Any) -> list[Any]:
        return [load_plugin(voter).signal if isinstance(voter, str) else voter for voter in voters]


class VoteStrategy(SignalStrategy):
    signal = VoteByName()
    trading = Trading(allow_short=False)
