"""Flags that commands share."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from backtests.core.errors import no_exit
from backtests.core.settings import Settings
from feeds.settings import DataOptions, Options, flag

StrategyFlag = Annotated[
    str | None, typer.Option(metavar="NAME|FILE.py[:Class]", help="`backtests list` shows names.")
]
DataFlag = Annotated[
    str | None, typer.Option(metavar="FILE|FOLDER", help="Your own prices, not Yahoo's.")
]
FromFlag = Annotated[
    Path | None, typer.Option("--from", metavar="RUN_FOLDER", help="Take the settings of this run.")
]
OutFlag = Annotated[Path | None, typer.Option(metavar="DIR", help="Write here, not under ./runs.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
OpenFlag = Annotated[bool, typer.Option("--open", help="Open the page in a browser.")]

DATA_FLAGS = tuple(DataOptions.model_fields)
READING_FLAGS = tuple(name for name in DATA_FLAGS if name not in ("extra", "members", "labels"))

Command = Callable[..., None]


def with_flags(
    names: Iterable[str] = (), kind: type[Options] = Settings
) -> Callable[[Command], Command]:
    """Give a command these options of `kind`, or all. Its `**options` gets those that are typed."""
    added = [_parameter(name, kind.model_fields[name]) for name in names or kind.model_fields]

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]

        @no_exit()
        def invoke(**values: Any) -> None:
            for parameter in added:
                if values[parameter.name] is None:
                    del values[parameter.name]
            command(**values)

        invoke.__doc__, invoke.__name__ = command.__doc__, command.__name__
        invoke.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        invoke.__annotations__ = {item.name: item.annotation for item in (*own, *added)}
        return invoke

    return decorate


def _parameter(name: str, field: Any) -> inspect.Parameter:
    is_switch, repeats = field.annotation is bool, field.title.endswith("...")
    default = f"{field.default:g}" if isinstance(field.default, float) else field.default
    text = field.description + " Repeatable." * repeats
    option = typer.Option(
        flag(name) + "/--no-quick" * (name == "quick"),  # to test a quick run with --from
        metavar=None if is_switch else field.title.removesuffix("..."),
        help=text + ("" if is_switch or default in (None, ()) else f"  [default: {default}]"),
        show_default=False,
    )
    # Values stay text here, so that Python callers and the command line get the same checks.
    typed = bool | None if is_switch else list[str] | None if repeats else str | None
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=None, annotation=Annotated[typed, option])
