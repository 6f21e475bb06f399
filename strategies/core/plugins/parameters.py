"""Reads and changes typed fields by name, as `--param` does."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import pandas as pd
from pydantic import BaseModel, ValidationError

from feeds.errors import InputError, did_you_mean

Fields = TypeVar("Fields", bound=BaseModel)


def parse_assignments(texts: Iterable[str]) -> dict[str, str]:
    """`["fast=10"]` becomes `{"fast": "10"}`."""
    assignments: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise InputError(f"--param takes NAME=VALUE, such as fast=10, but got '{text}'.")
        if name in assignments:
            raise InputError(f"--param {name} is given twice. Keep one.")
        assignments[name] = value
    return assignments


def walk_fields(value: Any, path: str = "") -> Iterator[tuple[str, Any, str]]:
    """Every field below `value`, nested ones too: its dotted path, value and description."""
    prefix = f"{path}." if path else ""
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            yield prefix + name, getattr(value, name), field.description or ""
            yield from walk_fields(getattr(value, name), prefix + name)
    elif isinstance(value, tuple | list):
        for number, item in enumerate(value):
            yield from walk_fields(item, f"{prefix}{number}")


def resolve_name(name: str, paths: Iterable[str], owner: str) -> str:
    """The one path that `name` is, or is the end of."""
    paths = list(paths)
    matches = [name] if name in paths else [path for path in paths if path.endswith(f".{name}")]
    shallowest = min((path.count(".") for path in matches), default=0)
    matches = [path for path in matches if path.count(".") == shallowest]
    if len(matches) > 1:
        raise InputError(f"{owner} has more than one '{name}'. Write {' or '.join(matches)}.")
    if not matches:
        bare = list(dict.fromkeys(path.rpartition(".")[2] for path in paths))
        hint = did_you_mean(name, [*bare, *paths]) or f" It has: {', '.join(bare) or 'none'}."
        raise InputError(f"{owner} has no parameter '{name}'.{hint}")
    return matches[0]


def with_fields(fields: Fields, changes: Mapping[str, Any], owner: str) -> Fields:
    """A validated copy. Names may be bare or dotted, and values may be text."""
    paths = [path for path, _, _ in walk_fields(fields)] if changes else []
    resolved = {resolve_name(name, paths, owner): value for name, value in changes.items()}
    return replace_paths(fields, resolved, owner)


def replace_paths(target: Any, changes: Mapping[str, Any], owner: str) -> Any:
    """Like `with_fields`, for full paths."""
    if not changes:
        return target
    is_model = isinstance(target, BaseModel)
    values = _values(target) if is_model else {str(at): item for at, item in enumerate(target)}
    deeper: dict[str, dict[str, Any]] = {}
    direct = {}
    for path, value in changes.items():
        name, _, rest = path.partition(".")
        if rest:
            deeper.setdefault(name, {})[rest] = value
        else:
            direct[name] = _from_text(value, values[name])
    if direct:
        target = validated(type(target), values | direct, owner)
    if not deeper:
        return target
    values = _values(target) if is_model else values
    values |= {name: replace_paths(values[name], inner, owner) for name, inner in deeper.items()}
    return validated(type(target), values, owner) if is_model else type(target)(values.values())


def _values(fields: BaseModel) -> dict[str, Any]:
    return {name: getattr(fields, name) for name in type(fields).__pydantic_fields__}


def validated(kind: type[Fields], values: Mapping[str, Any], owner: str) -> Fields:
    try:
        return kind(**values)
    except ValidationError as error:
        raise InputError(f"{owner}: {describe(error)}") from None


def describe(error: ValidationError) -> str:
    """pydantic's complaints, each as one short sentence."""
    sentences = []
    for problem in error.errors():
        name = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if problem["type"] == "extra_forbidden":
            sentences.append(f"there is no parameter '{name}'.")
        elif problem["type"] == "missing":
            sentences.append(f"'{name}' needs a value. Give it a default.")
        elif name:
            sentences.append(f"{name}={problem['input']}: {message.replace('Input', 'it', 1)}.")
        else:
            sentences.append(f"{message}.")
    return " ".join(sentences)


def plain(value: Any) -> Any:
    """`value` as JSON can hold it, for the run record."""
    if isinstance(value, BaseModel):
        return {name: plain(item) for name, item in value if name != "known_from" or item}
    if isinstance(value, tuple | list):
        return [
            {"class": type(item).__name__, **plain(item)}
            if isinstance(item, BaseModel)
            else plain(item)
            for item in value
        ]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, pd.DataFrame):
        digest = hashlib.sha256(pd.util.hash_pandas_object(value).to_numpy()).hexdigest()
        return f"a table of {value.shape[0]:,} x {value.shape[1]:,}, SHA-256 {digest[:12]}"
    if hasattr(value, "item") and getattr(value, "ndim", None) == 0:
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__qualname__", None) or str(value).split(" at 0x")[0]


def _from_text(value: Any, current: Any) -> Any:
    """pydantic reads numbers and bools from text. This adds `none`, lists and JSON."""
    if not isinstance(value, str):
        return value
    if value.lower() in ("none", "null") and not isinstance(current, str):
        return None
    if value.startswith(("[", "{")):
        try:
            return json.loads(value)
        except json.JSONDecodeError:
            value = value.strip("[]")
    if isinstance(current, tuple | list):
        return [item.strip() for item in value.strip("()").split(",") if item.strip()]
    return value
