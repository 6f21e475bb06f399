import os
from pathlib import Path

import pytest

os.environ["BACKTESTS_OFFLINE"] = "1"


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's price cache, journal or working folder."""
    monkeypatch.setenv("BACKTESTS_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real market data, which is not part of the project."""
    folder = os.environ.get("BACKTESTS_TEST_DATA")
    if not folder:
        pytest.skip("BACKTESTS_TEST_DATA does not name a folder of real prices")
    return Path(folder)
