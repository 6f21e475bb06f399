"""The command line. Nothing heavy is imported until a command runs."""

import sys
from importlib.util import find_spec
from pathlib import Path


def main(arguments: list[str] | None = None) -> None:
    try:
        _refuse_shadows()
        from backtests.cli.app import run_app
    except KeyboardInterrupt:
        sys.exit(130)

    run_app(arguments)


def _refuse_shadows() -> None:
    """`python -m` looks in the working folder first, and our packages have common names."""
    for name in ("feeds", "signals", "strategies"):
        spec = find_spec(name)
        ours = Path(__file__).resolve().parents[2] / name / "__init__.py"
        if spec and spec.origin and Path(spec.origin).resolve() != ours:
            remedy = "Delete it" if spec.origin.endswith("__init__.py") else "Rename it"
            print(
                f"Error: {spec.origin} hides this program's own '{name}' package. "
                f"{remedy}, or run `backtests` instead of `python -m`.",
                file=sys.stderr,
            )
            sys.exit(2)
