from signals import UniverseSignal


class DualMomentum(UniverseSignal):
    """Each month, all in the ticker that rose most over a year; in cash if none rose."""

    months: int = 12

    def generate(self, panel):
        rise = panel.close.resample("ME").last().pct_change(self.months).dropna(how="all")
        return (rise.rank(axis=1, ascending=False, method="first") == 1) & (rise > 0)
