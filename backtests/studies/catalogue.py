"""The studies by name. Nothing heavy loads until one is asked for."""

from typing import TYPE_CHECKING, Any

from feeds.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from backtests.studies.result import StudyResult
    from backtests.studies.study import Study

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


def find_study(name: str) -> "Study":
    from backtests import studies

    spelled = str(name).lower().replace("_", "-")
    if spelled not in STUDIES:
        hint = did_you_mean(spelled, STUDIES) or f" There are: {', '.join(STUDIES)}."
        raise InputError(f"There is no study '{name}'.{hint}")
    return getattr(studies, spelled.replace("-", "_"))


def mine(study: str, data: Any = None, **options: Any) -> "StudyResult":
    """Run a study on a file, folder, DataFrame or tickers. Nothing is written until `save`.

    `options` are the study's parameters, `labels`, `seed`, and the options of `load_market`.
    """
    return find_study(study)(data, **options)
