import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from backtests.store import tries

os.environ["BACKTESTS_OFFLINE"] = "1"


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's price cache, journal or working folder."""
    monkeypatch.setenv("BACKTESTS_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    tries.forget()


@pytest.fixture
def few_random_purchases(monkeypatch):
    """As a large market gets. They would take a third of the time of many other tests."""
    monkeypatch.setattr("backtests.evidence.random_purchase._MOST_CELLS", 0)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real market data, which is not part of the project."""
    folder = os.environ.get("BACKTESTS_TEST_DATA")
    if not folder:
        pytest.skip("BACKTESTS_TEST_DATA does not name a folder of real prices")
    return Path(folder)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process. Returns its status, stdout and stderr."""
    from backtests.cli import main

    def invoke(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as leaving:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=leaving.value.code or 0, out=out, err=err)

    return invoke
