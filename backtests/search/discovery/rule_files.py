"""A rule as a plugin that a person can read and edit."""

import json
from datetime import date

from signals.mining.rules.conditions import Condition
from signals.mining.rules.model import in_words
from signals.mining.rules.screen import Found

OWN_FEATURES = "own_features"  # the name of the copy of the user's file, beside the rules


_RULE = '''\
from datetime import date

{imports}


class Rule({base}):
    """{words}."""

    known_from: date = date({day.year}, {day.month}, {day.day})  # the last day that was searched
    hold: int = {hold}

    def entries(self, {prices}):
        f = features.of({prices}, {features})
        return {tests}

    def exits(self, {prices}):  # a new occasion keeps the trade open
        return self.entries({prices}).abs().rolling(self.hold, min_periods=1).sum() == 0
'''
_SLOTS = """

class Strategy(SignalStrategy):
    signal = Rule()
    trading = Trading(max_positions={})  # the most that it held in the search
"""


def rule_file(rule: Found, known_from: date, slots: int | None, uses_own: bool) -> str:
    """With `slots` it is for a crowd of tickers, and sees them all."""
    base, prices = ("UniverseSetup", "panel") if slots else ("Setup", "bars")
    imports = [f"import {OWN_FEATURES}"] * uses_own + [f"from signals import {base}, features"]
    imports += ["from strategies import SignalStrategy, Trading"] * bool(slots)
    names = _quoted(list(dict.fromkeys(one.feature for one in rule.conditions)))
    tests = "\n            & ".join(f"({_test(one)})" for one in rule.conditions)
    tests = f"(\n            {tests}\n        )" if len(rule.conditions) > 1 else tests
    text = _RULE.format(
        imports="\n".join(imports),
        base=base,
        words=" ".join(in_words(rule).replace("\\", "/").replace('"', "'").split()),
        day=known_from,
        hold=rule.horizon,
        prices=prices,
        features=names + f", {OWN_FEATURES}.features" * uses_own,
        tests="-1 * " * (rule.side < 0) + tests,
    )
    return text + _SLOTS.format(slots) * bool(slots)


def _test(condition: Condition) -> str:
    values = f"f[{_quoted(condition.feature)}]"
    if condition.is_rank:
        values = f"features.rank({values}.where(panel.members))"
    return f"{values} {condition.sign} {repr(condition.level).removesuffix('.0')}"


def _quoted(names: str | list[str]) -> str:
    return json.dumps(names, ensure_ascii=False)
