"""The usual failures of a file that comes from backtrader, each with its remedy."""

import linecache
import re
from traceback import walk_tb

import backtrader as bt

from feeds.errors import InputError
from strategies.core.plugins.plugin import Plugin


def remedy_for(error: Exception, plugin: Plugin, feeds: int) -> InputError | None:
    frames = list(walk_tb(error.__traceback__))
    said, cause = str(error), None
    if isinstance(error, ZeroDivisionError):
        owners = (frame.f_locals.get("self") for frame, _ in frames)
        indicators = (one for one in owners if isinstance(one, bt.Indicator))
        for name in [type(one).__name__ for one in indicators if hasattr(one.p, "safediv")][:1]:
            cause = f"{name} divides by zero on flat or rising prices. Give it safediv=True."
    elif isinstance(error, AttributeError) and "backtrader.talib" in said:
        cause = "It needs TA-Lib, which is not installed: pip install TA-Lib."
    elif _wanted_feed(error, frames) >= feeds:
        cause = (
            f"It reads more feeds than the {feeds} given. Add tickers, as in --ticker MSFT,IBM; or "
            "slower bars, with --also-interval 1wk."
        )
    elif isinstance(error, AttributeError) and re.match(r"'Lines_LineSeries_DataSeries", said):
        cause = f"The prices have no column '{error.name}'. Give a --data file that has it."
    elif isinstance(error, KeyError) and frames[-1][0].f_code.co_name == "getdatabyname":
        cause = f"It wants a feed named {said}. Feeds are named by their tickers: add that one."
    elif (
        isinstance(error, NameError)
        and plugin.source
        and error.name in plugin.source.script.left_out
    ):
        cause = (
            f"It uses `{error.name}`, which comes from the script's own backtest or prices, and "
            "those are not run. Use `self.data` and `self.broker`."
        )
    return InputError(f"{plugin.name}: {cause}") if cause else None


def _wanted_feed(error: Exception, frames: list) -> int:
    frame, line = frames[-1]
    if isinstance(error, AttributeError):
        found = re.fullmatch(r"data(\d+)(_\w+)?", error.name or "")
    else:
        text = linecache.getline(frame.f_code.co_filename, line)
        found = re.search(r"datas\[(\d+)\]", text) if isinstance(error, IndexError) else None
    return int(found[1]) if found else -1
