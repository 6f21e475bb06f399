"""p-values as people read them."""

from backtests.core.text import MISSING


def p_text(p: float) -> str:
    if p != p:
        return MISSING
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_phrase(p: float) -> str:
    return f"p {'' if p < 0.001 else '= '}{p_text(p)}"
