import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from feeds import InputError, read_table
from feeds.tables import files

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def read(text, **options):
    Path("table.csv").write_text(text, encoding="utf-8")
    return read_table("table.csv", **options)


def dates(cells, heading="date", **options):
    rows = "".join(f'"{cell}",{number}.5\n' for number, cell in enumerate(cells.split("|")))
    return [str(stamp) for stamp in read(f"{heading},x\n{rows}", **options).frame.index]


@pytest.mark.parametrize(
    ("cells", "first", "last"),
    [
        ("12/01/2020|13/01/2020", "2020-01-12", "2020-01-13"),
        ("1/12/20|1/13/20", "2020-01-12", "2020-01-13"),
        ("11/1/1959|12/1/1959|1/1/1960|2/1/1960", "1959-11-01", "1960-02-01"),
        ("02/01/2020|03/01/2020|06/01/2020|07/01/2020", "2020-01-02", "2020-01-07"),
        ("30-Dec-65|31-Dec-65|03-Jan-66", "1965-12-30", "1966-01-03"),
        ("01.02.2021|02.02.2021", "2021-02-01", "2021-02-02"),
        ("Monday, March 2nd, 2020|Tuesday, March 3rd, 2020", "2020-03-02", "2020-03-03"),
        ("30 de dezembro de 2020|4 de janeiro de 2021", "2020-12-30", "2021-01-04"),
        ("187112|187201", "1871-12-01", "1872-01-01"),
        ("1871.09|1871.1|1871.11", "1871-09-01", "1871-11-01"),
        ("2019Q4|2020Q1", "2019-10-01", "2020-01-01"),
        ("1971|1972", "1971-01-01", "1972-01-01"),
        ("99/12/31|100/01/03", "2010-12-31", "2011-01-03"),
        ("1140401|1140402", "2025-04-01", "2025-04-02"),
        ("45300|45301.5", "2024-01-09", "2024-01-10 12:00"),
        ("1735603200000|1735689600000000", "2024-12-31", "2025-01-01"),
        ("20240109 093000|20240109 093100", "2024-01-09 09:30", "2024-01-09 09:31"),
        ("202401090930|202401090931", "2024-01-09 09:30", "2024-01-09 09:31"),
        ("1/13/2020 12:05 AM|1/13/2020 4:00 PM", "2020-01-13 00:05", "2020-01-13 16:00"),
        ("2022-03-11 09:30-05:00|2022-03-14 09:30-04:00", "2022-03-11 09:30", "2022-03-14 09:30"),
        ("2022-11-06 01:00-04:00|2022-11-06 01:00-05:00", "2022-11-06 05:00", "2022-11-06 06:00"),
        ("2024-01-14T15:00:00Z|2024-01-18T15:00:00Z", "2024-01-15", "2024-01-19"),
    ],
)
def test_dates(cells, first, last):
    stamps = dates(cells)
    assert (stamps[0], stamps[-1]) == (str(pd.Timestamp(first)), str(pd.Timestamp(last)))


def test_dates_that_are_even_both_ways_need_the_flag():
    cells = "01/02/2021|02/02/2021|03/02/2021"
    with pytest.raises(InputError, match="--date-format '%d/%m/%Y' or --date-format '%m/%d/%Y'"):
        dates(cells)
    assert dates(cells, date_format="%m/%d/%Y")[-1] == "2021-03-02 00:00:00"
    with pytest.raises(InputError, match="does not match '%Y-%m-%d'"):
        dates(cells, date_format="%Y-%m-%d")


@pytest.mark.parametrize("position", [0, 5, 11])
def test_a_mistyped_date_names_its_line(position):
    cells = [f"2020-01-{day}" for day in range(10, 22)]
    cells[position] = "2020-13-45"
    with pytest.raises(InputError, match=f"line {position + 2} has '2020-13-45'"):
        dates("|".join(cells))


@pytest.mark.parametrize(
    "text",
    [
        "Date,Time,x\n20240109,93000,1\n20240109,100000,2\n",
        "Date,Time,x\n20240109,930,1\n20240109,1000,2\n",
        "Time,x,Date\n10:00,2,2024-01-09\n9:30,1,2024-01-09\n",
        "Year,Month,Day,Time,x\n2024,1,9,9:30,1\n2024,1,9,10:00,2\n",
    ],
)
def test_date_and_time_in_separate_columns(text):
    assert read(text).frame.x.to_dict() == {
        pd.Timestamp("2024-01-09 09:30"): 1,
        pd.Timestamp("2024-01-09 10:00"): 2,
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("$1,234.50|($3.25)|-$2|US$ 7", [1234.5, -3.25, -2, 7]),
        ("1.234,50 €|\u22120,5|12", [1234.5, -0.5, 12]),
        ("1'234.5|1 234 567|1,32,23,177", [1234.5, 1234567, 13223177]),
        ("1.5K|103.42M|2B|3万|2.5%", [1500, 103_420_000, 2e9, 30_000, 0.025]),
        ("998|1.002|1.010", [998, 1002, 1010]),
        ("1,998|2|2,004", [1.998, 2, 2.004]),
        ("\uff11\uff12.\uff15|null|#N/A|-|inf", [12.5, np.nan, np.nan, np.nan, np.nan]),
    ],
)
def test_numbers(cells, expected):
    rows = "".join(f"2020-01-{day}\t{cell}\n" for day, cell in enumerate(cells.split("|"), 10))
    np.testing.assert_array_equal(read(f"date\tx\n{rows}").frame.x, expected)


def test_a_column_that_could_be_either_follows_the_others():
    table = read("date;close;volume\n2020-01-02;12,5;1.234\n2020-01-03;12,75;2.500\n")
    assert table.frame.volume.tolist() == [1234, 2500]


def test_rows_above_and_below_the_data():
    table = read(
        "Monthly series\nsasdate,RPI,UNRATE,none\nTransform:,5,2,\n"
        "12/1/1958,2583.56,,\n\n1/1/1959,2593.6,5.9,\n2/1/1959,about 3,5.8,\nAverage,2588,5.9,\n"
    )
    assert table.header_rows["Transform:"].to_dict() == {"RPI": 5, "UNRATE": 2}
    assert list(table.frame) == ["RPI", "UNRATE"]
    assert table.lines.tolist() == [4, 6, 7]
    assert table.notes == (
        "Ignored 1 empty column: none.",
        "Dropped 1 empty row.",
        "Dropped 1 row without a date (line 8).",
        "Column 'RPI' has text in 1 cell, taken as missing (line 7: 'about 3').",
        "Took the row 'Transform:' as a heading, since it has no date.",
    )


def test_text_stays_text_and_a_table_needs_no_dates():
    table = read("Symbol,Name,Added,CIK\nMMM,3M,,066740\nNA,Nano,2020-01-02,1800\nX,None,,12\n")
    assert table.frame.to_numpy()[:, [0, 1, 3]].tolist() == [
        ["MMM", "3M", "066740"],
        ["NA", "Nano", "1800"],
        ["X", "None", "12"],
    ]


def test_equal_stamps_keep_their_order():
    table = read(
        "DT,SIZE\n2018-01-02T14:30:01Z,3\n2018-01-02T14:30:00Z,2\n2018-01-02T14:30:00Z,1\n"
    )
    assert table.frame.SIZE.tolist() == [1, 2, 3]


def test_arff():
    table = read(
        "% firms\n@RELATION firms\n@attribute 'profit / assets' numeric\n@attribute kind string\n"
        "@attribute failed {0,1}\n@data\n0.5,'a, b',0\n% a remark\n?,c,1\n"
    )
    expected = {"profit / assets": [0.5, np.nan], "kind": ["a, b", "c"], "failed": [0.0, 1.0]}
    pd.testing.assert_frame_equal(table.frame, pd.DataFrame(expected))


@pytest.mark.parametrize("line", [2, 4, 150, 900])
def test_an_unquoted_thousands_comma_names_its_line(line):
    rows = [f"{day.date()},999.5,10" for day in pd.date_range("2020-01-01", periods=900)]
    rows[line - 2] = rows[line - 2].replace("999", "1,001")
    with pytest.raises(InputError, match=f"line {line} has more cells"):
        read("\n".join(["date,close,volume", *rows]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"Date,Open,Close\n", "no rows of data"),
        (b"<!DOCTYPE html><p>Sign in", "a web page"),
        (b"\xd0\xcf\x11\xe0" + bytes(500), "not a readable workbook"),
        (gzip.compress(b"date,close\n2020-01-02,1\n" * 50)[:-20], "not a readable gzip"),
        (b"PAR1 and no more", "not a readable Parquet"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        (b'date,close\n2020-01-02,"1\n2020-01-03,2\n', "never closed"),
    ],
    ids=range(8),
)
def test_files_that_hold_no_table(content, message):
    Path("table.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"Cannot read table.csv: .*{message}"):
        read_table("table.csv")


def test_size_limits():
    with Path("huge.csv").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over 1,024 MB"):
        read_table("huge.csv")
    Path("huge.csv").unlink()
    Path("swells.gz").write_bytes(gzip.compress(bytes(2**20)) * 5000)
    with zipfile.ZipFile("swells.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("[Content_Types].xml", bytes(2**25 + 1))
    for name in ("swells.gz", "swells.xlsx"):
        with pytest.raises(InputError, match="swells to over 100 times"):
            read_table(name)
