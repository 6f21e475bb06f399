"""Bars written in a random dialect read back equal, and damaged files fail cleanly."""

import csv
import gzip
import io
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from feeds import InputError, load_market

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

HEADINGS = [
    ("Date", "Open", "High", "Low", "Close", "Volume"),
    ("<DATE>", "<OPEN>", "<HIGH>", "<LOW>", "<CLOSE>", "<VOL>"),
    ("trade_date", "open_price", "high_price", "low_price", "Last Price (USD)", "Total Volume"),
    ("Datum", "Eröffnung", "Hoch", "Tief", "Schlusskurs", "Volumen"),
    ("Fecha", "Apertura", "Máximo", "Mínimo", "Cierre", "Volumen"),
    ("Tarih", "A\u00e7\u0131l\u0131\u015f", "Yüksek", "Düşük", "Kapan\u0131\u015f", "Hacim"),
    ("日期", "开盘价", "最高价", "最低价", "收盘价", "成交量"),
]
DAY_FORMS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%Y%m%d", "%d-%b-%Y"]
DAY_FORMS += ["%b %d, %Y", "%Y/%m/%d", "epoch"]


def random_bars(rng):
    count, first = (
        rng.randint(30, 160),
        pd.Timestamp("1995-01-02") + pd.Timedelta(days=rng.randrange(9000)),
    )
    index = pd.bdate_range(first, periods=count, name="date", unit="us")
    if rng.random() < 0.3:
        index = index.repeat(2) + pd.to_timedelta(["9h30min", "13h"] * count)
    noise = np.random.default_rng(rng.randrange(10**9))
    close = rng.choice([3, 80, 1000, 25_000]) * np.exp(noise.normal(0, 0.01, len(index)).cumsum())
    open_ = np.append(close[0], close[:-1]) * np.exp(noise.normal(0, 0.003, len(index)))
    prices = {"open": open_, "high": np.maximum(open_, close) * 1.01}
    prices |= {"low": np.minimum(open_, close) * 0.99, "close": close}
    bars = pd.DataFrame(prices, index.rename("date")).round(rng.choice([2, 4]))
    return bars.assign(volume=noise.integers(100, 10**7, len(index)).astype(float))


def written(bars, rng):
    marks = rng.choice([",.", ".,", " ,", "'."])
    grouping, currency = rng.choice(["", ","]), rng.choice(["{}", "{}", "${}", "{} €"])
    is_intraday = bars.index[0].hour > 0
    form = rng.choice(DAY_FORMS)

    def number(value, digits):
        return f"{value:{grouping}.{digits}f}".translate(str.maketrans(",.", marks))

    def stamp(when):
        if form == "epoch":
            return [str(when.value // 10**6)]
        clock = [f"{when:%H:%M}"] if is_intraday else []
        return (
            [f"{when:{form}}", *clock]
            if has_time_column
            else [" ".join([f"{when:{form}}", *clock])]
        )

    has_time_column = is_intraday and form != "epoch" and rng.random() < 0.5
    rows = [
        [*stamp(when), *(currency.format(number(price, 4)) for price in prices), number(volume, 0)]
        for when, *prices, volume in bars.itertuples()
    ][:: rng.choice([1, -1])]
    if rng.random() < 0.85:
        header = [rng.choice([str.upper, str.lower, str])(name) for name in rng.choice(HEADINGS)]
        header[1:1] = ["Time"] * has_time_column
        order = rng.sample(range(len(header)), len(header))
        rows = [[row[position] for position in order] for row in [header, *rows]]
    if rng.random() < 0.3:
        rows.insert(rng.randrange(2, len(rows)), [])
    rows = rng.choice([[], [["Price history"], ["Exported", "2024-03-01"], []]]) + rows
    rows += rng.choice([[], [[], ["Source: a vendor; no warranty"]]])
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=rng.choice(",;\t|"),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    ).writerows(rows)
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return gzip.compress(content) if rng.random() < 0.2 else content


@pytest.mark.parametrize("seed", [*range(35), 400])
def test_bars_in_a_random_dialect_read_back_equal(seed):
    rng = random.Random(seed)
    bars = random_bars(rng)
    Path("bars.csv").write_bytes(written(bars, rng))
    actual = load_market("bars.csv").bars()
    pd.testing.assert_frame_equal(actual, bars, check_freq=False, rtol=1e-12)


def damaged(content, rng):
    scraps = [b",", b'"', b"\n", b";", b"-", b"0", b"9e999", b"\x00", b"\xff", b" ", b":", b"."]
    for _ in range(rng.choice([1, 1, 2, 6])):
        start = rng.randrange(len(content) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 5, 40, 1000])
        content = content[:start] + rng.choice([*scraps, b"", content[:30]]) + content[stop:]
    return content


@pytest.mark.parametrize("seed", [*range(90), 635, 824])
def test_a_damaged_file_gives_sound_bars_or_a_clean_error(seed):
    rng = random.Random(seed)
    original = rng.choice(sorted((Path(__file__).parents[1] / "layouts").iterdir()))
    Path("bars.csv").write_bytes(damaged(original.read_bytes(), rng))
    try:
        market = load_market("bars.csv")
    except InputError as error:
        assert len(str(error)) < 1000 and str(error).replace("\n", "").isprintable()
        return
    for bars in map(market.bars, market.tickers):
        assert bars.index.is_monotonic_increasing and bars.index.is_unique
        assert np.isfinite(bars.iloc[:, :5]).all(axis=None) and (bars.low > 0).all()
        assert (bars.high == bars.iloc[:, :4].max(axis=1)).all()
        assert (bars.low == bars.iloc[:, :4].min(axis=1)).all()
