"""A rule as a plugin that a person can read and edit."""

import json
from datetime import date

from signals.mining.rules.conditions import Condition
from signals.mining.rules.model import in_words
from signals.mining.rules.screen import Found

OWN_FEATURES = "own_features"  # the name of the copy of the user's file, beside the rules


def rule_file(rule: Found, known_from: date, slots: int | None, uses_own: bool) -> str:
    """With `slots` it is for a crowd of tickers, and sees them all."""
    base, prices = ("UniverseSetup", "panel") if slots else ("Setup", "bars")
    names = list(dict.fromkeys(one.feature for one in rule.conditions))
    tests = "\n            & ".join(f"({_test(one)})" for one in rule.conditions)
    tests = f"(\n            {tests}\n        )" if len(rule.conditions) > 1 else tests[1:-1]
    words = in_words(rule).replace("\\", "/").replace('"', "'")
    return (
        "from datetime import date\n\n"
        + f"import {OWN_FEATURES}\n" * uses_own
        + f"from signals import {base}, features\n"
        + "from strategies import SignalStrategy, Trading\n" * bool(slots)
        + f'''

class Rule({base}):
    """{" ".join(words.split())}."""

    known_from: date = date({known_from.year}, {known_from.month}, {known_from.day})  # the last day that was searched
    hold: int = {rule.horizon}

    def entries(self, {prices}):
        f = features.of({prices}, {_quoted(names)}{f", {OWN_FEATURES}.features" * uses_own})
        return {"-1 * " * (rule.side < 0)}{f"({tests})" if rule.side < 0 and len(rule.conditions) == 1 else tests}

    def exits(self, {prices}):  # a new occasion keeps the trade open
        return self.entries({prices}).abs().rolling(self.hold, min_periods=1).sum() == 0
'''
        + f"""

class Strategy(SignalStrategy):
    signal = Rule()
    trading = Trading(max_positions={slots})  # the most that it held in the search
"""
        * bool(slots)
    )


def _test(condition: Condition) -> str:
    values = f"f[{_quoted(condition.feature)}]"
    if condition.is_rank:
        values = f"features.rank({values}.where(panel.members))"
    return f"{values} {condition.sign} {repr(condition.level).removesuffix('.0')}"


def _quoted(names: str | list[str]) -> str:
    return json.dumps(names, ensure_ascii=False)
