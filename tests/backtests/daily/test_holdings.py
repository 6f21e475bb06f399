from pathlib import Path

import pytest

from backtests import InputError, next_order
from backtests.daily.exports import read_statement
from tests.helpers import flat_bars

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
        ("ticker,shares\nUSD CASH,5\nEUR CASH,7", "cash in EUR, USD"),
        ("ticker,shares,currency\nCASH,5,USD\nCASH,7,EUR", "cash in EUR, USD"),
        ("ticker,shares,currency\nMSFT,1,USD\nMSFT,2,MXN\nCASH,9,USD", "different listings"),
        *(
            ({name: 5, "CASH": 9}, "may be this run's MSFT")
            for name in ("MSFT.US", "NASDAQ:MSFT", "MSFT NASDAQ.NMS", "MSFT:xnas", "US.MSFT")
        ),
        ({"MSFT": 1}, "CASH,0"),
        ({"MSFT": "ten"}, "a number"),
        ({"IBM": 5, "CASH": 0}, "worth nothing"),
    ],
)
def test_what_is_unclear_is_asked(holdings, message):
    with pytest.raises(InputError, match=message):
        orders(holdings)


@pytest.mark.parametrize(
    ("symbols", "message"),
    [
        ({"US0378331005": "AAPL"}, "Give that of MSFT"),
        (ISINS | {"US5949181045": "MSTF"}, "Did you mean 'MSFT'"),
    ],
)
def test_one_isin_does_not_vouch_for_the_others(symbols, message):
    with pytest.raises(InputError, match=message):
        orders(EXPORTS["DEGIRO"], symbols=symbols)


def test_a_class_of_shares_is_known_without_its_mark_and_options_are_no_shares():
    bars, held = flat_bars(10, 10, 10), {"BRKB": 100, "BRK.A": 1, "CASH": 0}
    options = {"BRK B 01/17/2025 400.00 C": -1, "-BRKB250117C400": -1}
    made = next_order("buy_and_hold", {"BRK-B": bars}, end=bars.index[-1], holdings=held | options)
    assert (made.equity, made.orders[0].action, len(made.outside)) == (1000, "hold", 3)
    assert not made.notes
    assert len(orders({"MSFT 01/17/2025 400.00 C": -1, "CASH": 900}).outside) == 1


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        (
            "Symbol,Quantity,Market Value\nMSFT,5,$140\nFutures Cash,--,--\n"
            "Futures Positions Market Value,--,--\nCash & Cash Investments,--,$70",
            5,
        ),
        ("Financial Instrument,Position,Market Value\nMSFT,5,140\nUSD CASH,,70", 5),
        ("Symbol,Description,Quantity,Current Value\nMSFT,TWO,5,140\nSPRXX,A FUND,70,70", 5),
        ("Symbol,Side,Quantity\nMSFT,Short,5\nCASH,,70", -5),
        (
            "ClientAccountID,CurrencyPrimary,Symbol,Quantity\nU1,USD,MSFT,5\n"
            "ClientAccountID,CurrencyPrimary,EndingCash\nU1,BASE_SUMMARY,70\nU1,USD,60\nU1,EUR,9",
            5,
        ),
    ],
)
def test_other_rows_of_cash_and_sides(text, shares):
    Path("mine.csv").write_text(text)
    assert read_statement("mine.csv")[:2] == ([("MSFT", shares)], 70)


def test_the_proceeds_of_another_short_sale_are_not_spent():
    made = orders("Symbol,Quantity,Market Value\nIBM,-10,-2000\nCASH,,5000")
    assert made.equity == 3000 and "kept back" in made.notes[0]
