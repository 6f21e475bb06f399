import pandas as pd

from signals import UniverseSignal


class Follow(UniverseSignal):
    """Holds LON while NYC's latest price is above it. The two are one series, so never."""

    def generate(self, panel):
        close = panel.close.ffill()
        return pd.DataFrame({"LON": (close["NYC"] > close["LON"]) * 1.0, "NYC": 0.0})
