import errno
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from backtests import InputError
from backtests.store.folders import write_folder

RUN = "run", "--strategy", "sma_cross", "--ticker", "MSFT", "--quick", "--engine", "compiled"


def test_runs_that_finish_together_each_get_a_folder():
    def save(number):
        return write_folder(None, [("result.json", str(number))], ["same"])

    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(save, range(64)))
    assert [json.loads((one / "result.json").read_text()) for one in folders] == list(range(64))


@pytest.mark.parametrize("manifest", [b"{", b"\xff\xfe\x00", b"7", b"[[1]]", b""])
def test_a_damaged_list_of_files_loses_nothing(manifest):
    folder = write_folder("out", [("result.json", "old")], [])
    (folder / ".files").write_bytes(manifest)
    with pytest.raises(InputError, match="is damaged"):
        write_folder("out", [("result.json", "new")], [])
    assert (folder / "result.json").read_text() == "old"


@pytest.mark.parametrize("out", ["x" * 300, "a/" + "x" * 300 + "/b", "a/" * 3000])
def test_an_overlong_name_is_refused_before_the_run(cli, out):
    outcome = cli(*RUN, "--out", out)
    assert (outcome.status, outcome.out) == (2, "") and "too long" in outcome.err
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("out", [(), ("--out", "out")])
def test_a_folder_that_cannot_be_written_is_found_before_the_run(cli, monkeypatch, out):
    def refuse(*given, **options):  # permissions would not stop root
        raise OSError(errno.EACCES, "Permission denied")

    monkeypatch.setattr("os.mkdir", refuse)
    outcome = cli(*RUN, *out)
    assert (outcome.status, outcome.out) == (2, "") and "Permission denied" in outcome.err
