"""`backtests list`, `new` and `check`."""

from typing import Annotated, Any

import typer

from backtests.cli.console import Terminal
from backtests.cli.options import DATA_FLAGS, DataFlag, JsonFlag, with_flags
from backtests.cli.scaffold import Kind, write_plugin
from backtests.core.progress import hushed
from backtests.core.settings import Settings
from backtests.core.text import printable


def list_command(json: JsonFlag = False) -> None:
    """Show the strategies that --strategy takes, and their parameters.

    Example: backtests list
    """
    from backtests.api.plugins import common_parameters, list_strategies
    from backtests.report.listings import strategies_document

    screen = Terminal(json)
    with hushed():
        strategies = list_strategies()
    screen.show(strategies_document([*strategies, common_parameters()]), strategies)


def new(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The file will be strategies/NAME.py.")
    ],
    kind: Annotated[Kind, typer.Option(help="What to start from.")] = Kind.rule,
) -> None:
    """Write a short strategy that runs as it is.

    Example: backtests new my_trend --kind model
    """
    path = write_plugin(name, kind)
    tickers = "MSFT,IBM,AAPL" if kind in (Kind.universe, Kind.ranking) else "MSFT"
    spec = path.stem if path.parent.as_posix() == "strategies" else path
    print(printable(f"Wrote {path}. Try it:\n  backtests run --strategy {spec} --ticker {tickers}"))


@with_flags([*DATA_FLAGS, "params", "sizer", "also_interval"])
def check_command(
    strategy: Annotated[str, typer.Argument(metavar="STRATEGY", help="A name or FILE.py[:Class].")],
    data: DataFlag = None,
    **options: Any,
) -> None:
    """Test a strategy's contract: no look-ahead, repeatable, and safe on odd prices.

    It uses simulated prices unless you give it others.

    Example: backtests check strategies/my_trend.py
    """
    from backtests.running.contract import checks

    for outcome in checks(strategy, data, Settings.checked(options), Terminal()):
        print(printable(f"ok  {outcome}"))
