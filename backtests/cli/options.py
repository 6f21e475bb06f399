"""Flags that commands share."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import typer

from backtests.core.settings import CostOptions, DataOptions, Options, flag

Strategy = Annotated[
    str | None,
    typer.Option(
        "--strategy", metavar="NAME|FILE.py[:Class]", help="`backtests list` shows names."
    ),
]
Data = Annotated[
    str | None, typer.Option("--data", metavar="FILE|FOLDER", help="Your own prices, not Yahoo's.")
]
Out = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Write here, not under ./runs.")
]
Json = Annotated[bool, typer.Option("--json", help="Print result.json and nothing else.")]
Open = Annotated[bool, typer.Option("--open", help="Open the report in a browser.")]

DATA_FLAGS = tuple(DataOptions.__annotations__)
COST_FLAGS = tuple(CostOptions.__annotations__)
ALL_FLAGS = tuple(Options.__annotations__)

Command = Callable[..., None]


def with_flags(names: Iterable[str], kind: type = Options) -> Callable[[Command], Command]:
    """Give a command these options as flags. Its `**options` gets those that the user typed."""
    hints = get_type_hints(kind, include_extras=True)
    added = [_parameter(name, *get_args(hints[name])) for name in names]

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]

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


def _parameter(name: str, kind: Any, field: Any) -> inspect.Parameter:
    details, is_switch = field.json_schema_extra, kind is bool
    default = f"{field.default:g}" if isinstance(field.default, float) else field.default
    text = field.description + (" Repeatable." if details["repeat"] else "")
    option = typer.Option(
        flag(name) + "/--no-quick" * (name == "quick"),  # to test a quick run with --from
        metavar=details["metavar"] or None,
        help=text + ("" if is_switch or default in (None, ()) else f"  [default: {default}]"),
        show_default=False,
    )
    # Values stay text here, so that Python callers and the command line get the same checks.
    typed = bool | None if is_switch else list[str] | None if details["repeat"] else str | None
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[typed, option],
    )
