"""Compiling kernels, their cache, and what the terminal shows meanwhile."""

import importlib.util
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from backtests.cli.console import Terminal
from signals import compiled

INNER = "from signals.compiled import compiled\n@compiled\ndef inner():\n    return 1\n"
OUTER = "from inner import compiled, inner\n@compiled\ndef outer():\n    return inner() + 10\n"


@pytest.fixture
def new_process(monkeypatch, capsys):
    """Loads and calls the kernels as a new command would; gives the value and stderr."""
    Path("inner.py").write_text(INNER)
    Path("outer.py").write_text(OUTER)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("cache").resolve()))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run():
        compiled._stamp.cache_clear()
        compiled._cache_folder.cache_clear()
        Terminal()
        for name in ("inner", "outer"):
            spec = importlib.util.spec_from_file_location(name, Path(f"{name}.py").resolve())
            monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
            spec.loader.exec_module(module)
        return module.outer(), capsys.readouterr().err

    yield run
    compiled._cache_folder.cache_clear()


def test_compiling_is_announced_once_and_not_on_the_next_run(new_process):
    value, said = new_process()
    assert (value, said.count("Compiling"), "Later runs skip" in said) == (11, 1, True)
    assert new_process() == (11, "")


def test_an_edit_to_a_constant_in_another_file_is_noticed(new_process):
    Path("outer.py").write_text(OUTER.replace("inner()", "STEP").replace(", inner", ", STEP"))
    for step in (1, 2):
        Path("inner.py").write_text(f"{INNER}STEP = {step}\n")
        assert new_process()[0] == 10 + step


def test_an_edit_to_a_kernel_in_another_file_is_noticed(new_process):
    new_process()
    Path("inner.py").write_text(INNER.replace("return 1", "return 2"))
    assert new_process()[0] == 12


def test_without_a_cache_it_compiles_each_time_and_says_how_to_get_one(new_process):
    Path("cache").write_text("a file, which stops even root from making the folder")
    for _ in range(2):
        value, said = new_process()
        assert value == 11 and "set NUMBA_CACHE_DIR" in said
    assert sorted(path.name for path in Path().iterdir()) == ["cache", "inner.py", "outer.py"]


def test_a_user_without_a_home_gets_no_folder_named_tilde(new_process, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setattr(compiled.platformdirs, "user_cache_path", lambda: Path("~/.cache"))
    assert new_process()[0] == 11
    assert not Path("~").exists()


def test_the_least_recently_used_folders_are_removed(new_process):
    root = Path("cache/mined-backtests-kernels")
    old = [root / f"{number:016x}" for number in range(compiled.MOST_CACHE_FOLDERS + 5)]
    for age, folder in enumerate([*old, root / "not ours"]):
        folder.mkdir(parents=True)
        os.utime(folder, (1000 - age, 1000 - age))
    new_process()
    assert [folder for folder in old if not folder.exists()] == old[-7:]  # 5, and 2 for the new
    assert (root / "not ours").exists()


def test_a_command_runs_where_nothing_but_its_output_can_be_written():
    Path("file").touch()
    names = ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "BACKTESTS_HOME")
    nowhere = dict.fromkeys(names, str(Path("file/folder").resolve()))
    command = ["-m", "backtests.run", "--strategy", "sma_cross", "--ticker", "MSFT", "--quick"]
    done = subprocess.run(
        [sys.executable, *command, "--json"],
        env=os.environ | nowhere,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("{")
    assert done.stderr.startswith("Compiling") and done.stderr.count("\n") == 1


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(is_terminal, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: is_terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    with Terminal().task("Counting [red]", 7) as advance:
        advance(3)
    shown = stream.getvalue()
    assert ("Counting [red]" in shown and "3/7" in shown) if is_terminal else shown == ""
