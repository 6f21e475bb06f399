"""Writes a new plugin file from a template."""

import re
from enum import StrEnum
from pathlib import Path

from feeds.errors import InputError

TEMPLATES = Path(__file__).with_name("scaffolds")


class Kind(StrEnum):
    rule = "rule"
    setup = "setup"
    model = "model"
    ranking = "ranking"
    universe = "universe"
    backtrader = "backtrader"


def write_plugin(name: str, kind: Kind) -> Path:
    """`name` becomes strategies/NAME.py, unless it is the path of a .py file. Never overwrites."""
    from strategies.core.plugins.discovery import candidates

    is_path = name.endswith(".py")
    path = Path(name) if is_path else Path("strategies", f"{name}.py")
    if not re.fullmatch(r"[^\W\d_][\w-]*", path.stem if is_path else name):
        raise InputError(
            f"'{name}' cannot name a strategy. Use letters, digits and _, as in my_trend."
        )
    taken = [found.origin for found in candidates() if found.name == name and not is_path]
    if taken and not path.exists():
        raise InputError(f"There is already a strategy '{name}' ({taken[0]}). Choose another name.")
    class_name = "".join(word.capitalize() for word in re.split("[_-]", path.stem))
    text = (TEMPLATES / f"{kind}.py.txt").read_text("utf-8")
    if re.search(rf"\b{class_name}\b", text) or class_name in ("None", "True", "False"):
        class_name = f"My{class_name}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text.replace("$NAME", class_name))
    except FileExistsError as error:
        raise InputError(f"{error.filename} already exists. Choose another name.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Try another folder.") from None
    return path
