from pathlib import Path

import pytest

from backtests import InputError, next_order
from backtests.daily.exports import read_statement

EXPORTS = {
    "plain": "Symbol;Quantity\naapl;12\nMSFT;1000\nMSFT;100\nBRK.B;3\nCash;2500,25\nTotal;9\n",
    "Schwab": """"Positions for account Mine ...001 as of 04:00 PM ET, 2013/03/01"

"Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)","Asset Type",
"AAPL","ONE","12","$400.00","$4,800.00","Equity",
"MSFT","TWO","1,100","$28.00","$30,800.00","Equity",
"BRK/B","THREE","3","$100.00","$300.00","Equity",
"SWVXX","A FUND","2,000","$1.00","$2,000.00","Cash and Money Market",
"Cash & Cash Investments","--","--","--","$500.25","Cash and Money Market",
"Positions Total","--","--","--","$38,400.25","--",
""",
    "Fidelity": """Account Number,Account Name,Symbol,Description,Quantity,Price,Current Value,Type
Z1,Mine,SPAXX**,HELD IN MONEY MARKET,,,$2600.25,Cash,
Z1,Mine,AAPL,ONE,12,$400.00,$4800.00,Cash,
Z1,Mine,MSFT,TWO,1100,$28.00,$30800.00,Margin,
Z1,Mine,BRKB,THREE,3,$100.00,$300.00,Cash,
Z1,Mine,Pending Activity,,,,-$100.00,,

"The data here, and more, is for your use."
""",
    "Interactive Brokers": """Statement,Header,Field Name,Field Value
Account Information,Data,Base Currency,USD
Cash Report,Header,Currency Summary,Currency,Total
Cash Report,Data,Ending Cash,Base Currency Summary,2500.25
Cash Report,Data,Ending Cash,USD,2500.25
Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Quantity,Value
Open Positions,Data,Summary,Stocks,USD,AAPL,12,4800
Open Positions,Data,Lot,Stocks,USD,AAPL,12,4800
Open Positions,Data,Summary,Stocks,USD,MSFT,"1,100",30800
Open Positions,Total,,Stocks,USD,,,35600
Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Quantity,Value
Open Positions,Data,Summary,Stocks,USD,BRK B,3,300
Trades,Header,DataDiscriminator,Asset Category,Currency,Symbol,Quantity
Trades,Data,Order,Stocks,USD,MSFT,50
""",
    "DEGIRO": """Product,Symbool/ISIN,Aantal,Slotkoers,Lokale waarde,,Waarde in USD
CASH & CASH FUND & FTX CASH (EUR),,,,EUR,"400,00","500,25"
CASH & CASH FUND & FTX CASH (USD),,,,USD,"2000,00","2000,00"
ONE,US0378331005,12,"400,00",USD,"4800,00","4800,00"
TWO,US5949181045,1100,"28,00",USD,"30800,00","30800,00"
THREE,US0846707026,3,"100,00",USD,"300,00","300,00"
""",
}
ISINS = {"US0378331005": "AAPL", "US5949181045": "MSFT"}


def orders(holdings, **more):
    if isinstance(holdings, str):
        Path("mine.csv").write_text(holdings)
        holdings = "mine.csv"
    return next_order("buy_and_hold", ["AAPL", "MSFT"], end="2013-03-01", holdings=holdings, **more)


@pytest.mark.parametrize("broker", EXPORTS)
def test_an_export_gives_the_orders_of_its_positions_and_cash(broker):
    made = orders(EXPORTS[broker], symbols=ISINS)
    plain = orders({"AAPL": 12, "MSFT": 1100, "CASH": 2500.25})
    assert (made.equity, made.orders) == (plain.equity, plain.orders)
    assert list(made.outside.values()) == [3] and all(one.shares % 1 == 0 for one in made.orders)


@pytest.mark.parametrize(
    ("text", "shares", "cash"),
    [
        ("ticker;shares\nMSFT;1.200\nCASH;25.000,50", 1200, 25000.5),
        ("ticker;shares\nMSFT;1.200\nCASH;25.50", 1.2, 25.5),
        ('ticker,shares\nMSFT,"1,200"\nCASH,"25,000"', 1200, 25000),
        ("ticker,shares\nMSFT,12.345\nCASH,100", 12.345, 100),
        ("ticker\tshares\nMSFT\t(20)\nCASH\t$1,000.00", -20, 1000),
    ],
)
def test_the_other_numbers_tell_the_decimal_mark(text, shares, cash):
    Path("mine.csv").write_text(text)
    assert read_statement("mine.csv")[:2] == ([("MSFT", shares)], cash)


@pytest.mark.parametrize(
    ("holdings", "message"),
    [
        ("ticker;shares\nMSFT;1.200\nCASH;25.000", "thousands or for decimals"),
        ("ticker,shares\nMSFT,1.200\nCASH,25.000", "thousands or for decimals"),
        ("ticker,shares\nMSFT,1,200\nCASH,5", "more cells than headings"),
        ("ticker,shares\nMSFT,\nCASH,5", "Write a number"),
        ("date,close\n2020-01-01,5", "shows no positions"),
        (EXPORTS["DEGIRO"], "--symbol US0378331005=AAPL"),
        (EXPORTS["Fidelity"].replace("Z1,Mine,AAPL", "Z2,Mine,AAPL"), "2 accounts"),
        (EXPORTS["Schwab"] * 2, "2 accounts"),
        (EXPORTS["Interactive Brokers"].replace("Currency,USD", "Currency,EUR"), "--currency EUR"),
        ({"MSFT": 1}, "CASH,0"),
        ({"MSFT": "ten"}, "a number"),
        ({"IBM": 5, "CASH": 0}, "worth nothing"),
    ],
)
def test_what_is_unclear_is_asked(holdings, message):
    with pytest.raises(InputError, match=message):
        orders(holdings)
