import pandas as pd
import pytest

from backtests.daily import forecast, freshness


@pytest.fixture
def clock(monkeypatch):
    """Sets the time, in New York unless told."""

    def set_to(moment, zone="America/New_York"):
        for module in (freshness, forecast):
            monkeypatch.setattr(
                module, "now", lambda: pd.Timestamp(moment, tz=zone).tz_convert("UTC")
            )

    return set_to
