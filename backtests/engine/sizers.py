"""`--sizer`, which stands in for `cerebro.addsizer`."""

import ast
import re
from pathlib import Path
from typing import Any

import backtrader as bt

from feeds.errors import InputError, did_you_mean
from strategies.core.plugins.discovery import read_source


def parse_sizer(sizer: Any) -> tuple[type[bt.Sizer], dict[str, Any]]:
    """A class, or text: `percent:95`, `PercentSizer:percents=95` or `FILE.py:Class:risk=0.02`."""
    if isinstance(sizer, type) and issubclass(sizer, bt.Sizer):
        return sizer, {}
    names = vars(bt.sizers) | {"percent": bt.sizers.PercentSizer, "fixed": bt.sizers.FixedSize}
    text, remedy = (
        str(sizer),
        (
            "Write percent:95, fixed:100, FILE.py:Class, or one of backtrader's, such as "
            "PercentSizerInt:percents=95."
        ),
    )
    if found := re.fullmatch(r"(?i)(.+\.py)(?::(.*))?", text):
        module = read_source(Path(found[1]).expanduser(), "Check the path.").module()
        names, text = vars(module), found[2] or ""
    known: dict[str, Any] = {
        name: kind
        for name, kind in names.items()
        if isinstance(kind, type) and issubclass(kind, bt.Sizer) and kind is not bt.Sizer
    }
    name, _, arguments = text.partition(":")
    if found:
        name = name or (next(iter(known)) if len(known) == 1 else "")
        remedy = f"{found[1]} has: {', '.join(known) or 'none'}. Write {found[1]}:Class."
    if name not in known:
        raise InputError(f"There is no sizer '{name}'.{did_you_mean(name, known)} {remedy}")
    keys, options = list(known[name].params._getkeys()), {}
    for argument in filter(None, arguments.split(",")):
        key, _, value = argument.rpartition("=")
        try:
            options[keys[keys.index(key or keys[0])]] = ast.literal_eval(value)
        except (ValueError, SyntaxError, IndexError):
            raise InputError(
                f"--sizer {name} takes numbers for {', '.join(keys) or 'nothing'}, but got "
                f"'{argument}'."
            ) from None
    return known[name], options
