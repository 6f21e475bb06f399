"""`backtests list`, `new` and `check`."""

import textwrap
from typing import Annotated, Any

import typer

from backtests.cli import options as flags
from backtests.cli.console import TerminalProgress, console, plugin_output
from backtests.cli.scaffold import Kind, write_plugin
from backtests.core.text import printable
from backtests.store.folders import json_text

_SETTING_WIDTH = 28


def list_command(
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the strategies that --strategy takes, and their parameters.

    Example: backtests list
    """
    from rich.text import Text

    from backtests.api.plugins import common_parameters, list_strategies

    with plugin_output(True):
        strategies = list_strategies()
    if json:
        print(json_text(strategies))
        return
    screen = console()

    def show(title: str, about: str, parameters: list[Any], style: str = "") -> None:
        lines = [Text(printable(title), "bold"), Text(_wrapped(about, 2, screen.width), style)]
        for parameter in parameters:
            setting = printable(f"{parameter.name}={parameter.shown}")
            column = max(_SETTING_WIDTH, len(setting) + 6)
            meaning = _wrapped(parameter.description, column, screen.width).lstrip()
            start = f"    {setting}".ljust(column if meaning else 0)
            lines.append(Text.assemble((start, "cyan"), (meaning, "dim")))
        screen.print(*lines, sep="\n", end="\n\n", soft_wrap=True)

    for entry in strategies:
        title = entry.name if entry.origin == "built in" else f"{entry.name} ({entry.origin})"
        show(
            title, entry.problem or entry.description, entry.parameters, "red" * bool(entry.problem)
        )
    show("Trading rules", "Any strategy with a signal takes these too.", common_parameters())


def _wrapped(text: str, indent: int, width: int) -> str:
    return textwrap.indent(textwrap.fill(printable(text), max(20, width - indent)), " " * indent)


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
    tickers = "MSFT,IBM,AAPL" if kind is Kind.universe else "MSFT"
    spec = path.stem if path.parent.as_posix() == "strategies" else path
    print(printable(f"Wrote {path}. Try it:\n  backtests run --strategy {spec} --ticker {tickers}"))


@flags.with_flags([*flags.DATA_FLAGS, "params", "sizer"])
def check_command(
    strategy: Annotated[str, typer.Argument(metavar="STRATEGY", help="A name or FILE.py[:Class].")],
    data: flags.Data = None,
    **options: Any,
) -> None:
    """Test a strategy's contract: no look-ahead, repeatable, and safe on odd prices.

    It uses simulated prices unless you give it others.

    Example: backtests check strategies/my_trend.py
    """
    from backtests.running.contract import checks

    for outcome in checks(strategy, data, options, TerminalProgress()):
        print(printable(f"ok  {outcome}"))
