"""The bundled sample: five tickers of the public-domain Quandl WIKI prices, to 2013-03-01."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from feeds.prices.quotes import Quotes
from feeds.prices.shapes import prices_in
from feeds.tables.table import read_table

SOURCE = "bundled sample (Quandl WIKI prices, public domain)"
TICKERS = ("AAPL", "FB", "GOOG", "IBM", "MSFT")


@cache
def sample_quotes() -> dict[str, Quotes]:
    table = read_table(Path(__file__).with_name("sample.csv.gz"))
    return {one.ticker: replace(one, currency="USD") for one in prices_in(table, "").quotes}
