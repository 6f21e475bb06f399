"""Records what made a run, and repeats it from that record."""

import json
import os
import platform
import shlex
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from backtests.core.records import Forecast, Origin, RunRecord, Tested
from backtests.core.settings import Settings
from backtests.core.text import stamp
from backtests.running.preparation import params_in
from feeds.errors import InputError
from feeds.options import parse_names
from feeds.settings import flag
from strategies.core.plugins.parameters import parse_assignments, plain
from strategies.core.plugins.plugin import Plugin
from strategies.core.trading.costs import Costs

_LIBRARIES = (
    "mined-backtests",
    "backtrader",
    "numba",
    "numpy",
    "pandas",
    "quantstats",
    "scikit-fuzzy",
    "scikit-learn",
)
_WITHOUT_EFFECT = ("jobs", "scheduler", "offline")
_PLAIN = (str, int, float, bool, os.PathLike, date)
_REPEATED = [name for name, one in Settings.model_fields.items() if str(one.title).endswith("...")]
_NAMING_FILES = ("extra", "members", "benchmark", "cash_rate", "fx", "labels", "factors", "sizer")


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:  # a clone that was never installed
            found[name] = "unknown"
    return found


def origin_of(plugin: Plugin | None, data: Any, settings: Any, command: str = "run") -> Origin:
    """`plugin` is None for a command that takes no strategy."""
    defaults = dict(type(settings)())
    given = {name: value for name, value in settings if name not in _WITHOUT_EFFECT}
    if plugin:
        given["params"] = [f"{name}={_text(value)}" for name, value in params_in(settings).items()]
    if isinstance(data, list | tuple) or (isinstance(data, str) and not Path(data).exists()):
        given["ticker"], data = data, None
    for name in ("ticker", "exclude"):  # the list as it is today
        given[name] = parse_names(given[name]) if "@" in str(given[name]) else given[name]
    typed = all(map(_can_be_typed, [data, *given.values()]))
    if plugin and not plugin.signals:  # a default that was typed still wins over its own
        defaults |= dict.fromkeys(settings.model_fields_set & {"cash", *Costs.model_fields})
    changed = {
        name: _as_typed(name, value)
        for name, value in given.items()
        if _can_be_typed(value) and value != defaults[name] and value not in ([], ())
    }
    words = [
        "backtests",
        command,
        *(["--strategy", plugin.spec or ""] if plugin else []),
        *(["--data", str(data)] if typed and data else []),
    ]
    for name, value in changed.items():
        for item in value if isinstance(value, list) else [value]:
            words += [flag(name)] if item is True else [flag(name), _text(item)]
    strategy = plugin.spec if plugin else None
    if plugin and plugin.source and strategy:  # so that it can be repeated from any folder
        class_name = strategy.rpartition(":")[2]
        strategy = plugin.source.path + (
            f":{class_name}" if ":" in strategy and class_name.isidentifier() else ""
        )
    return Origin(
        strategy=strategy,
        source_sha256=plugin.source_sha256 if plugin else None,
        data=str(Path(data).resolve()) if typed and data else None,
        options=changed
        | {name: _absolute(changed[name]) for name in _NAMING_FILES if name in changed},
        command=shlex.join(words) if typed and (not plugin or plugin.spec) else None,
    )


def _absolute(value: Any) -> Any:
    """`[NAME=]FILE[:SUFFIX]` with the whole path, so that it can be repeated from any folder."""
    if isinstance(value, list):
        return [_absolute(item) for item in value]
    if not isinstance(value, str):
        return value
    for name, equals, rest in (("", "", value), value.partition("="), value.rpartition("=")):
        for path in (rest.rsplit(":", cuts)[0] for cuts in range(3)):
            if path and Path(path).exists():
                return f"{name}{equals}{Path(path).resolve()}{rest.removeprefix(path)}"
    return value


def _can_be_typed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_can_be_typed, value))
    return value is None or isinstance(value, _PLAIN)


def _as_typed(name: str, value: Any) -> Any:
    if isinstance(value, date):
        return stamp(value)
    if not isinstance(value, list | tuple):
        return plain(value)
    return plain(value) if name in _REPEATED else ",".join(map(str, value))


def _text(value: Any) -> str:
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    return json.dumps(plain(value)) if isinstance(value, list | tuple | dict) else str(value)


def recorded_call(
    record: RunRecord | Tested | Forecast,
    strategy: str | None,
    data: str | None,
    given: Mapping[str, Any],
    same_dates: bool = False,
    needs_files: bool = True,
) -> tuple[str | None, str | None, dict[str, Any]]:
    """The strategy, data and options of a past run, except for those given now."""
    origin = record.origin
    if needs_files and (origin.strategy is None or origin.command is None):
        raise InputError(
            "That run was given Python objects, which its folder does not hold. "
            "Repeat it from the script that made it."
        )
    options = dict(origin.options)
    if not same_dates:
        options.pop("end", None)
    elif origin.data is None:  # bars downloaded since then are no part of it
        options.setdefault("end", record.data.last)
    params = parse_assignments(options.get("params", ())) | parse_assignments(
        given.get("params", ())
    )
    is_long_only = record.params.get("trading", {}).get("allow_short") is False
    if record.format == 1 and is_long_only and not any("allow_short" in name for name in params):
        params["trading.allow_short"] = "false"  # which was the default then
    return strategy or origin.strategy, data or origin.data, {**options, **given, "params": params}


def differences(past: RunRecord, now: RunRecord) -> list[str]:
    """What has changed between a run and its repeat."""
    changes = []
    if past.data.sha256 != now.data.sha256:
        changes.append(
            f"the data changed (it had {past.data.bars:,} bars to {past.data.last}, "
            f"from {past.data.source})"
        )
    if past.origin.source_sha256 != now.origin.source_sha256:
        changes.append("the plugin's source changed")
    changes += [
        f"the {key} changed"
        for key in ("params", "costs", "seed", "engine")
        if past[key] != now[key]
    ]
    changes += [
        f"{name} was {version} and is {now.versions.get(name)}"
        for name, version in past.versions.items()
        if now.versions.get(name, version) != version
    ]
    if "not_tested" not in (past.verdict, now.verdict) and past.verdict != now.verdict:
        changes.append(f"the verdict was {past.verdict} and is {now.verdict}")
    if past.luck.p_value and now.luck.p_value and past.luck.p_value != now.luck.p_value:
        changes.append(f"p was {past.luck.p_value:.2g} and is {now.luck.p_value:.2g}")
    if past.metrics != now.metrics:
        before, after = past.metrics.final_equity, now.metrics.final_equity
        changes.append(f"final equity was {before:,.2f} and is {after:,.2f}")
    return changes
