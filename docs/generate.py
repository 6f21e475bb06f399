"""Writes reference.md from the docstrings, and glossary.md from the terms that pages explain.

python docs/generate.py
"""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backtests.core.settings import DiscoverySettings, Settings, SweepSettings
from backtests.core.terms import TERMS
from feeds.settings import flag

PACKAGES = ("backtests", "signals", "strategies", "feeds")
MORE_TERMS = {
    "alpha, beta": "beta is how far a return follows the market's; alpha is what is left over",
    "buy-and-hold": "the baseline that buys at the start and never sells",
    "drawdown": "a fall of the account from its last peak",
    "edge": "a gain that luck does not explain and that costs do not take",
    "exposure": "the part of the account that is invested; gross counts shorts as positive",
    "look-ahead": "a decision that uses what was not yet known",
    "out of sample": "on bars that had no part in making the rule",
    "panel": "many tickers' prices, as tables of dates by tickers",
    "pooled": "one model trained on the rows of all tickers",
    "random purchase": "the baseline that makes the strategy's own trades on random days",
    "Sharpe ratio": "the yearly return above cash, over the volatility; 1 is very good",
    "survivors": "today's list of stocks, which lacks those that failed and so flatters any test",
    "target": "how much to hold from the next open: 1 is all in, 0 is out, -1 is short",
    "warm-up": "the first bars, which an indicator or model needs before it can give a target",
}


def glossary() -> Iterator[str]:
    terms = MORE_TERMS | {term: meaning for term, (_, meaning) in TERMS.items()}
    yield "# Glossary\n\n| Term | Meaning |\n|---|---|"
    for term in sorted(terms, key=str.lower):
        yield f"| {term} | {terms[term]} |"


def reference() -> Iterator[str]:
    yield "# Reference\n\nMade from the docstrings by `python docs/generate.py`. `help(name)` adds"
    yield "an example, and a class's parameters. `backtests list` shows those of every strategy.\n"
    yield "## Options\n\nEach flag is also a keyword: `--min-fee 1` is `min_fee=1`.\n"
    yield "| Flag | Default | Meaning |\n|---|---|---|"
    for kind, command in (
        (Settings, ""),
        (SweepSettings, "sweep"),
        (DiscoverySettings, "discover"),
    ):
        for name, field in kind.model_fields.items():
            if not command or name not in Settings.model_fields:
                default = "" if field.default in (None, ()) else field.default
                typed = f"{command} {flag(name)}".strip()
                yield f"| `{typed}` | {default} | {field.description} |"
    for package in map(importlib.import_module, PACKAGES):
        yield f"\n## {package.__name__}"
        for name in package.__all__:
            yield f"\n**`{name}{_arguments(thing := getattr(package, name))}`**\n{_prose(thing)}"


def _arguments(thing: Any) -> str:
    if not inspect.isfunction(thing):
        return ""
    bare = (
        one.replace(annotation=one.empty) for one in inspect.signature(thing).parameters.values()
    )
    return re.sub("<function .*? at \\w+>", "...", str(inspect.Signature(list(bare))))


def _prose(thing: Any) -> str:
    text = re.split(r"\n\n(?:Example|Parameters):", inspect.getdoc(thing) or "")[0]
    return " ".join(text.split())


PAGES = {"glossary.md": glossary, "reference.md": reference}


def text_of(page: str) -> str:
    return "\n".join(PAGES[page]()) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        Path(__file__).with_name(page).write_text(text_of(page), "utf-8")
