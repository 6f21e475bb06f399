"""Reads the values to try for a parameter: `5:50:5`, `100,200`, a list, a range or one value."""

import json
from collections.abc import Iterable, Mapping, Sized
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any

from pydantic import BaseModel

from backtests.core.errors import InputError

MOST_VALUES = 1_000_000
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def values_of(name: str, given: Any, default: Any) -> list[Any]:
    """Distinct values in the order given. A field that holds a list takes a list of lists."""
    holds_list = isinstance(default, tuple | list)
    if isinstance(given, str):
        values = _lists(given) if holds_list else _from_text(name, given, default)
    elif isinstance(given, Iterable) and not isinstance(given, Mapping | BaseModel):
        values = _listed(name, given)
        if holds_list and not any(isinstance(value, tuple | list) for value in values):
            values = [values]
    else:
        values = [_native(given)]
    if not values:
        raise InputError(f"--param {name} has no values. Write {name}=5:50:5 or {name}=5,10,20.")
    return list({_identity(value): value for value in values}.values())


def _listed(name: str, given: Iterable[Any]) -> list[Any]:
    if isinstance(given, Sized):
        _check_count(name, len(given))
    values = list(islice(given, MOST_VALUES + 1))
    _check_count(name, len(values))
    return [
        _native(value) for value in (sorted(values, key=str) if isinstance(given, set) else values)
    ]


def _from_text(name: str, text: str, default: Any) -> list[Any]:
    if text.startswith("{"):
        return [text]
    parts = [part.strip() for part in text.strip("[]").split(",") if part.strip()]
    if isinstance(default, str):
        return parts
    return [
        value
        for part in parts
        for value in (_span(name, part) if ":" in part else [_literal(part)])
    ]


def _lists(text: str) -> list[Any]:
    """`[1,2],[1,2,3]` is two values. Anything else is one, read as `run` reads it."""
    try:
        values = json.loads(f"[{text}]")
    except ValueError:
        return [text]
    return values if all(isinstance(value, list) for value in values) else [text]


def _span(name: str, text: str) -> list[Any]:
    """Both ends count. Decimals keep 0.1:0.3:0.1 from ending at 0.30000000000000004."""
    try:
        first, last, step = (
            Decimal(part) for part in (text + ":1" * (text.count(":") == 1)).split(":")
        )
        steps = (last - first) / step
        count = int(steps) + 1 if steps >= 0 else 0
    except (InvalidOperation, ArithmeticError, ValueError):
        count = 0
    if not count:
        raise InputError(
            f"--param {name}={text} is not a range. Write FIRST:LAST:STEP, such as {name}=5:50:5."
        )
    _check_count(name, count)
    kind = int if first == int(first) and step == int(step) else float
    return [kind(first + number * step) for number in range(count)]


def _literal(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)


def _check_count(name: str, count: int) -> None:
    if count > MOST_VALUES:
        raise InputError(
            f"--param {name} has {count:,} values, and the limit is {MOST_VALUES:,}. "
            "Use a larger step."
        )


def _native(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _identity(value: Any) -> Any:
    return value if isinstance(value, int | float | str) else (repr(value),)
