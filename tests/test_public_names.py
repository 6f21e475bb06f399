"""What `help()` shows of each exported name is complete, and its example runs."""

import ast
import inspect
import re
import textwrap
from collections import Counter
from pathlib import Path

import pytest

import backtests
import feeds
import signals
import strategies

PACKAGES = backtests, feeds, signals, strategies
EXPORTED = {
    name: getattr(package, name)
    for package in PACKAGES
    for name in package.__all__
    if not inspect.ismodule(getattr(package, name))
}


@pytest.mark.parametrize("name", EXPORTED)
def test_the_docstring_names_the_parameters_and_its_example_runs(name):
    exported = EXPORTED[name]
    text = inspect.cleandoc(exported.__doc__)
    if inspect.isfunction(exported):
        parameters = inspect.signature(exported).parameters.values()
        named = [one.name for one in parameters if one.kind != one.VAR_KEYWORD]
    else:
        named = getattr(exported, "model_fields", {}) if name != "Result" else []
    assert [parameter for parameter in named if parameter not in text] == []
    (example,) = re.findall(r"^Example:\n((?:(?: +.*)?(?:\n|$))+)", text, re.M)
    exec(textwrap.dedent(example), {"__name__": "__main__"})


def test_one_name_means_one_class():
    files = [file for package in PACKAGES for file in Path(package.__path__[0]).rglob("*.py")]
    nodes = [node for file in files for node in ast.parse(file.read_text("utf-8")).body]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 100 and [name for name, uses in names.items() if uses > 1] == []
