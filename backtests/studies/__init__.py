"""Studies of a market. `backtests.studies.points(...)` is `backtests.mine("points", ...)`."""

from functools import partial, update_wrapper
from importlib import import_module
from typing import Any

from backtests.studies.catalogue import STUDIES, find_study

__all__ = ["StudyResult", "mine", *(name.replace("-", "_") for name in STUDIES)]


def __getattr__(name: str) -> Any:
    """The names that users call live in `backtests.api`, where results can be saved and shown."""
    if name not in __all__:
        raise AttributeError(f"module 'backtests.studies' has no attribute '{name}'")
    functions = import_module("backtests.api.functions")
    if name in ("StudyResult", "mine"):
        return getattr(functions, name)
    own = ("__name__", "__qualname__", "__doc__")
    study = update_wrapper(partial(functions.mine, name), find_study(name).analyse, own)
    del study.__wrapped__  # whose signature is not this one's
    return study
