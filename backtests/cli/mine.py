"""`backtests mine`."""

from typing import Annotated, Any

import typer

from backtests.cli import options as flags
from backtests.cli.console import TerminalProgress, announce, console
from backtests.store.folders import check_output, new_run_folder
from backtests.studies.catalogue import STUDIES, find_study
from feeds.errors import InputError

_SHARED_FLAGS = [name for name in flags.DATA_FLAGS if name not in ("extra", "members", "start")]


@flags.with_flags(_SHARED_FLAGS)
def mine(
    study: Annotated[
        str | None, typer.Argument(metavar="STUDY", help=f"One of {', '.join(STUDIES)}.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="FILE|FOLDER", help="Prices, or the study's table.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of tickers and their sectors.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="Set a study's parameter. Repeatable.")
    ] = None,
    listing: Annotated[
        bool, typer.Option("--list", help="Show the studies, or one study's parameters.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed for shuffles and networks.")] = 0,
    quick: Annotated[bool, typer.Option("--quick", help="Skip the HTML report.")] = False,
    out: flags.Out = None,
    json: flags.Json = False,
    open_page: flags.Open = False,
    allow_suspects: Annotated[
        bool, typer.Option("--allow-suspects", help="Keep tickers with suspect prices.")
    ] = False,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="The first date.")] = None,
    **options: Any,
) -> None:
    """Find structure across stocks and series, and test it against chance.

    \b
    Examples:
      backtests mine volatility --ticker MSFT
      backtests mine clusters --data prices.csv --labels sectors.csv
      backtests mine graph --data prices/ --param threshold=0.6
      backtests mine classify --list
    """
    if study is None and not listing:
        raise InputError(f"Name a study: {', '.join(STUDIES)}. `backtests mine --list` says more.")
    chosen = None if study is None else find_study(study)
    if out is not None:
        check_output(out)

    from backtests.studies import terminal
    from strategies.core.plugins.parameters import parse_assignments

    if chosen is None or listing:
        console().print(terminal.catalogue() if chosen is None else terminal.parameters(chosen))
        return
    progress, params = TerminalProgress(), parse_assignments(param or ())
    options |= {"start": start, "allow_suspects": allow_suspects, "seed": seed}
    with progress.task(f"Mining {chosen.name}"):
        result = chosen(data, labels=labels, params=params, **options)
    if not json:
        console().print(terminal.findings(result))
    with progress.task("Writing the report"):
        folder = result.save(
            out or new_run_folder("mine", chosen.name), page=open_page or not quick
        )
    if json:
        print(result.to_json())
    announce(folder, open_page=open_page, quiet=json)
