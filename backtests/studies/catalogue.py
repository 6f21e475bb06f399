"""The studies by name. Nothing heavy loads until one is asked for."""

from importlib import import_module
from typing import Any

from feeds.errors import InputError, did_you_mean

STUDIES = {
    "clusters": "Which stocks move together, and are those the sectors?",
    "associations": "Which rises and falls come together, or one after the other?",
    "graph": "How tightly are the stocks linked, and how has that changed?",
    "factors": "Which few factors lie behind many series, and what do they forecast?",
    "lead-lag": "Which of two markets moves first?",
    "volatility": "Which model forecasts volatility best?",
    "points": "Which few points give a price series its shape?",
    "round-prices": "Do trades cluster on round prices, and when in the day?",
    "classify": "Which ratios tell distressed firms from healthy ones?",
}


def find_study(name: str) -> Any:
    spelled = str(name).lower().replace("_", "-")
    if spelled not in STUDIES:
        hint = did_you_mean(spelled, STUDIES) or f" There are: {', '.join(STUDIES)}."
        raise InputError(f"There is no study '{name}'.{hint}")
    function = spelled.replace("-", "_")
    module = import_module(f"backtests.studies.{function.removesuffix('s')}_study")
    return getattr(module, function)
