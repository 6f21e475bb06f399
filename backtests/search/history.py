"""Past runs in the runs folder."""

from backtests.result import Result


def with_tuning(result: Result) -> Result:
    return result
