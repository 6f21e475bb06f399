"""`backtests data`: download prices, list the cache, and show how a file is understood."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from backtests.cli.options import READING_FLAGS, with_flags
from feeds.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from feeds.market import Market

app = typer.Typer(
    help="Download prices, list the cache, or see how a file is understood.",
    epilog="Example: backtests data show prices.csv",
    no_args_is_help=True,
)

_PREVIEW_ROWS = 6
_PREVIEW_COLUMNS = 8


@app.command(epilog="Example: backtests data download MSFT BRK-B ^GSPC")
def download(
    tickers: Annotated[list[str], typer.Argument(help="Tickers as Yahoo spells them, or @FILE.")],
    interval: Annotated[str, typer.Option(help="1m, 5m, 15m, 30m, 1h, 1d, 1wk or 1mo.")] = "1d",
) -> None:
    """Download each ticker's whole history into the cache, for use offline."""
    from backtests.cli.console import Terminal
    from feeds.download import batch, cache
    from feeds.download.tickers import cached, failures, is_enough, is_offline, yahoo_interval
    from feeds.intervals import Interval
    from feeds.options import Span, parse_names

    stored_interval = yahoo_interval(Interval.parse(interval))
    names = [cache.checked_ticker(name) for name in parse_names(tickers)]
    if is_offline():
        raise InputError("BACKTESTS_OFFLINE is set, so nothing can be downloaded. Unset it.")
    Terminal()  # which draws the progress
    known = cached(names, stored_interval)[0]
    due = [name for name in names if not is_enough(known.get(name), Span())]
    outcomes, errors = known | batch.refresh(due, stored_interval), {}
    for name in names:
        if isinstance(outcome := outcomes[name], InputError):
            errors[name] = outcome
        else:
            print(f"{name}: {_extent(outcome.bars.index)}")
    if errors:
        raise InputError(failures(errors))


@app.command("list", epilog="Example: backtests data list")
def list_cache() -> None:
    """List the prices that are there without a network: the cache and the bundled sample."""
    from feeds.download import cache, sample
    from feeds.wording import printable

    print(f"Cache, in {printable(str(cache.folder()))}")
    entries = cache.entries()
    for ticker, interval in entries:
        try:
            history = cache.read(ticker, interval)
        except InputError:
            history = None
        state = f"the {interval} file cannot be read"
        if history:
            state = f"{_extent(history.bars.index)}, downloaded on {history.fetched_at.date()}"
        print(f"  {ticker:<10} {state}")
    if not entries:
        print("  empty; fill it with: backtests data download MSFT")
    print(sample.SOURCE[0].upper() + sample.SOURCE[1:])
    for ticker, quotes in sample.sample_quotes().items():
        print(f"  {ticker:<10} {_extent(quotes.stamps)}")


@app.command(epilog="Example: backtests data show export.csv --date-format %d/%m/%Y --csv")
@with_flags(READING_FLAGS)
def show(
    source: Annotated[str, typer.Argument(help="A file, a folder, or tickers.")],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the cleaned bars as CSV.")] = False,
    **options: Any,
) -> None:
    """Say how prices were understood, and what was dropped, repaired or found suspect."""
    from feeds import load_market, read_table
    from feeds.options import Span
    from feeds.prices.shapes import NotPricesError
    from feeds.wording import counted, some

    try:
        market = load_market(source, allow_suspects=True, **options)
    except NotPricesError as error:
        how: Any = {name: options.get(name) for name in ("date_format", "columns", "table")}
        table = read_table(source, **how)
        facts = {"source": table.name, **table.understood}
        facts["rows"] = _extent(table.frame.index, "row")
        facts["columns"] = f"{table.frame.shape[1]:,}: {some(table.frame)}"
        notes = (*table.notes, f"This is a table, but not of prices. {error}")
        return _print(table.frame, facts, notes, as_csv)
    bars = _long_bars(market)
    bars = bars[bars.index >= (Span.parse(options.get("start"), None).first or market.index[0])]
    facts = {"source": market.source, **dict(market.understood)}
    facts["prices"] = market.description
    facts["tickers"] = f"{counted(len(market.tickers), 'ticker')}: {some(market.tickers)}"
    facts["bars"] = _extent(bars.index.unique().sort_values())
    return _print(bars, facts, market.notes, as_csv)


def _long_bars(market: "Market") -> "pd.DataFrame":
    """One row a bar. Several tickers get a last column that names them."""
    import pandas as pd

    if len(market.tickers) == 1:
        return market.bars()
    return pd.concat(market.bars(ticker).assign(ticker=ticker) for ticker in market.tickers)


def _extent(stamps: "pd.Index", noun: str = "bar") -> str:
    from feeds.intervals import Interval
    from feeds.wording import counted, when

    if stamps.dtype.kind != "M":
        return counted(len(stamps), noun)
    count = counted(len(stamps), f"{Interval.of(stamps)} {noun}")
    return f"{count}, {when(stamps[0])} to {when(stamps[-1])}"


def _print(
    frame: "pd.DataFrame", facts: dict[str, str], notes: tuple[str, ...], as_csv: bool
) -> None:
    """With `--csv`, the table alone goes to standard output."""
    from backtests.store.folders import write_csv
    from feeds.wording import printable

    for label, text in [*([] if as_csv else facts.items()), *(("note", note) for note in notes)]:
        print(f"{label.capitalize():<11} {printable(text)}", file=sys.stderr if as_csv else None)
    frame = frame.copy(deep=False)
    for name in frame.select_dtypes("str"):
        frame[name] = frame[name].map(printable, na_action="ignore")
    if as_csv:
        write_csv(frame, sys.stdout, index=frame.index.dtype.kind == "M")
    else:
        preview = frame.iloc[:, :_PREVIEW_COLUMNS].to_string(
            max_rows=_PREVIEW_ROWS, max_colwidth=24, float_format=_readable, index_names=False
        )
        print(f"\n{preview}")


def _readable(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1e6 else f"{number:,.7g}"
