"""p-values and settings as people read them."""

from backtests.core.text import MISSING


def p_text(p: float) -> str:
    if p != p:
        return MISSING
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_phrase(p: float) -> str:
    return f"p {'' if p < 0.001 else '= '}{p_text(p)}"


def setting(name: str, value: object) -> str:
    """As `--param` takes it."""
    text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    return f"{name}={text.lower() if value is None or isinstance(value, bool) else text}"
