"""A rule as a plugin that a person can read and edit."""

import json
from collections.abc import Collection, Sequence
from datetime import date
from importlib.util import decode_source
from pathlib import Path

from backtests.search.discovery.mining import Finalist, Mine
from signals.mining.rules.conditions import Condition
from signals.mining.rules.model import in_words
from signals.mining.rules.screen import Found

_RULE = '''\
from datetime import date

{imports}


class Rule({base}):
    """{words}."""

    known_from: date = date({day.year}, {day.month}, {day.day})  # the last day that was searched
    hold: PositiveInt = {hold}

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


def rule_files(rules: Sequence[Finalist], mine: Mine, own_names: Collection[str]) -> dict[str, str]:
    """By path: each rule, and then a copy of the user's features and of what they import."""
    last, is_crowd = mine.market.index[-1].date(), mine.is_crowd
    # Named for its content, so that Python cannot take one discovery's copy for another's.
    source, files = mine.miner.own, {}
    module = f"features_{source.sha256[:8]}" if source else None
    for number, one in enumerate(rules, 1):
        uses_own = any(condition.feature in own_names for condition in one.rule.conditions)
        slots = one.most_held if is_crowd else None
        files[f"rule_{number}.py"] = _rule_file(one.rule, last, slots, module if uses_own else None)
    if source:
        files[f"{module}.py"] = source.text
        for name, (path, content) in source.neighbours().items():
            place = name.replace(".", "/") + "/__init__" * (Path(path).stem == "__init__")
            files[f"{place}.py"] = decode_source(content)
    return {f"rules/{name}": text for name, text in files.items()}


def _rule_file(rule: Found, known_from: date, slots: int | None, own: str | None) -> str:
    """With `slots` it is for a crowd of tickers, and sees them all. `own` is a module's name."""
    base, prices = ("UniverseSetup", "panel") if slots else ("Setup", "bars")
    imports = (
        ["from pydantic import PositiveInt", ""]
        + [f"from {own} import features as own"] * bool(own)
        + [f"from signals import {base}, features"]
    )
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
        features=names + ", own" * bool(own),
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
