"""The field's words, explained where a page or the terminal first uses them."""

import re

# Each with the pattern that finds it.
TERMS = {
    "p": (r"\bp [=<]", "how often luck alone does this well; 0.05 or less counts as evidence"),
    "bar": (r"\bbars?\b", "one row of prices, most often a day's"),
    "bps": (r"\bbps\b", "basis points, or hundredths of a percent"),
    "slippage": (r"\bslippage\b", "what is lost between the quoted price and the fill"),
    "mirrored market": (
        r"\bmirrored market",
        "the real prices with each bar flipped up or down at random",
    ),
    "walk-forward": (r"\bwalk-forward\b", "choosing or training only on the past, again and again"),
    "holdout": (r"\b[Hh]oldout\b", "the latest bars, kept out of a search to test its result"),
    "t": (
        r"\bt = |\(t -?\d",
        "a figure over its standard error; beyond 2 is unusual, unless much was searched",
    ),
    "IC": (r"\bIC\b", "how well scores rank the returns that follow, from -1 to 1; 0.03 is good"),
    "Newey-West": (r"\bNewey-West\b", "errors that allow for neighbouring bars being alike"),
    "bootstrap": (
        r"\bbootstrap\b",
        "drawing the returns again at random, to see how a figure varies",
    ),
    "RMSE": (r"\bRMSE\b", "the root of the mean squared error of a forecast; lower is better"),
    "MAE": (r"\bMAE\b", "the mean size of a forecast's error; lower is better"),
    "QLIKE": (
        r"\bQLIKE\b",
        "a volatility forecast's error, which punishes too low a one most; lower is better",
    ),
    "GARCH": (r"GARCH\b", "a model in which volatility follows the latest moves, and fades back"),
    "lift": (r"\b[Ll]ift\b", "how many times likelier a rule makes its conclusion"),
}


def new_terms(text: str, known: set[str]) -> dict[str, str]:
    """Those in `text` that are not yet `known`, which they then are."""
    found = {
        term: meaning
        for term, (pattern, meaning) in TERMS.items()
        if term not in known and re.search(pattern, text)
    }
    known.update(found)
    return found
