"""The parts of result.json. Returns are fractions, not percent, and what is unknown is null."""

import math
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict

from strategies.core.trading.costs import Costs

FORMAT = 2  # of the folder of a run, a sweep or a comparison
JOURNAL_FORMAT = 2

Verdict = Literal[
    "edge", "unproven", "eaten_by_costs", "no_evidence", "too_few_trades", "not_tested"
]  # best first
VERDICT_LABELS = {word: word.replace("_", " ").capitalize() for word in get_args(Verdict)}
Doubt = Literal["survivors", "next_price", "not_rerun", "searched", "too_large"]
Number = Annotated[
    float | None,
    BeforeValidator(lambda value: value if value is not None and math.isfinite(value) else None),
]


class Record(BaseModel):
    """Read a field as `record.sharpe` or, as in the JSON, `record["sharpe"]`."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    def __getitem__(self, key: str) -> Any:
        if key not in type(self).model_fields:
            raise KeyError(key)
        return getattr(self, key)

    def updated(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Metrics(Record):
    total_return: float
    cagr: Number
    sharpe: Number
    max_drawdown: float  # 0 or negative
    final_equity: float
    trades: int
    exposure: float  # the share of bars with a position
    volatility: Number
    win_rate: Number
    costs_paid: float  # commission, tax and slippage, in money
    contributed: float = 0.0  # deposits less withdrawals
    money_weighted_return: Number = None  # yearly; only with --contribute


class Data(Record):
    source: str
    tickers: list[str]
    bars: int  # dates
    first: str
    last: str
    sha256: str
    basis: str | None = None  # whether the prices earn dividends, in words
    currency: str | None = None
    timezone: str | None = None  # of intraday stamps
    notes: list[str]


class Period(Record):
    start: str
    end: str
    bars: int
    bars_per_year: float


class Charges(Record, Costs):
    cash: float
    cash_rate: float  # yearly; the average over the window if it came from a file
    contribute: str | None = None


class Capacity(Record):
    """Null where there is no volume to go by."""

    account_size: Number = None  # at which impact would take half of the return above cash, if any
    largest_volume_share: Number = None  # of the fill that was the largest part of its bar's volume


class RandomBaseline(Record):
    """`percentile` is the share of random runs that the strategy beat, from 0 to 1."""

    runs: int
    median_return: Number
    percentile: Number
    low_return: Number  # the 5th and 95th percentiles
    high_return: Number
    median_cagr: Number
    median_sharpe: Number
    median_drawdown: Number


class Purchases(Record):
    """The papers' measures, before costs, beside random days held for as long."""

    accuracy: Number
    mean_return: Number
    random_accuracy: Number
    random_mean_return: Number


class Luck(Record):
    """Gains and costs are yearly returns. Each gain is net of the reruns' mean."""

    p_value: Number = None
    p_adjusted: Number = None  # by Holm's method, in a comparison
    reruns: int = 0
    matches: int = 0
    failures: int = 0  # reruns that raised; they count as matches
    first_failure: str | None = None
    statistic: Number = None
    gain: Number = None
    selection_gain: Number = None
    timing_gain: Number = None
    cost_drag: Number = None
    latest_third_gain: Number = None
    detectable_gain: Number = None  # the true gain that would be found 4 times in 5
    rerun_statistics: list[Number] = []


class Tuning(Record):
    """The different configurations tried on this data, with this one."""

    configurations: int
    p_corrected: Number
    text: str


class Intervals(Record):
    """95% block-bootstrap intervals. The gap is the yearly return less buy-and-hold's."""

    sharpe: tuple[Number, Number]
    gap: tuple[Number, Number]


class AlphaBeta(Record):
    """Returns after costs, regressed on buy-and-hold's. Errors are Newey and West's."""

    alpha: Number  # yearly
    alpha_error: Number
    beta: Number
    beta_error: Number
    lags: int


class Loading(Record):
    factor: str
    beta: Number
    t: Number


class FactorFit(Record):
    """Returns after costs and above cash, regressed on factors. Errors are Newey and West's."""

    source: str
    periods: int
    alpha: Number  # yearly
    alpha_t: Number
    r_squared: Number
    loadings: list[Loading]


class RankCorrelation(Record):
    """The mean over some dates: a year's, or all of them at one horizon in bars."""

    label: str
    dates: int
    ic: Number
    t: Number


class GroupExposure(Record):
    """Mean parts of the equity, beside the group's part of the tickers that were ranked."""

    group: str
    long: float
    short: float
    ranked: float


class RankingRecord(Record):
    """How well the traded scores foresaw the returns from each fill to the next, before costs."""

    ic: Number
    ic_t: Number
    quantile_returns: list[Number]  # the mean for each fifth, the lowest scores first
    turnover: Number  # the part of the book that a choice replaces
    dates: int
    by_year: list[RankCorrelation]
    by_horizon: list[RankCorrelation]
    by_group: list[GroupExposure]
    added_ic: dict[str, Number]  # by each feature of a model, on the dates after its fits


class CostPoint(Record):
    cost_bps: float  # commission and slippage together, one way
    total_return: Number
    cagr: Number


class BreakEven(Record):
    """One-way costs in bps. Null where the strategy falls short even when trading is free."""

    paid_bps: Number
    to_zero_bps: Number
    to_buy_and_hold_bps: Number
    curve: list[CostPoint]


class Stretch(Record):
    """Total returns over a year, or over all the bull or bear periods together."""

    label: str
    bars: int
    strategy: Number
    buy_and_hold: Number


class TickerProfit(Record):
    ticker: str
    trades: int
    pnl: float


class Benchmark(Record):
    name: str
    metrics: Metrics


class Order(Record):
    """Shares and prices are as quoted, not adjusted. `shares` is estimated at the last close."""

    ticker: str
    action: Literal["buy", "sell", "short", "cover", "hold"]
    shares: float
    kind: str  # market, limit, stop...
    price: float  # the last close, or the order's own price
    position_after: float
    weight_after: float
    stop_price: Number = None
    take_profit_price: Number = None
    currency: str | None = None  # of these prices, where the run's own were converted from it
    rule: str


class Origin(Record):
    """What is needed to repeat the run. `strategy` is None for an object made in Python."""

    strategy: str | None
    source_sha256: str | None
    data: str | None
    options: dict[str, Any]
    command: str | None


class RunRecord(Record):
    """result.json."""

    format: int = FORMAT
    kind: str = "run"
    strategy: str
    description: str
    verdict: Verdict
    verdict_text: str
    doubts: list[Doubt] = []
    params: dict[str, Any]
    costs: Charges
    seed: int
    engine: str
    versions: dict[str, str]
    data: Data
    window: Period
    metrics: Metrics
    buy_and_hold: Metrics
    benchmark: Benchmark | None = None
    random_purchase: RandomBaseline
    purchases: Purchases
    luck: Luck = Luck()
    tuning: Tuning | None = None
    intervals: Intervals | None = None
    alpha_beta: AlphaBeta | None = None
    factors: FactorFit | None = None
    ranking: RankingRecord | None = None
    break_even: BreakEven
    capacity: Capacity = Capacity()
    by_year: list[Stretch]
    by_regime: list[Stretch]
    by_ticker: list[TickerProfit]
    next_orders: list[Order]
    rejected_orders: int = 0
    own_terms: list[str] = []  # of the broker, that a backtrader class or its script set
    from_script: list[str] = []  # the calls that were taken from it
    sizing: list[str] = []  # how the weights held differ from those that were asked for
    notes: list[str]  # about the run; those about the data are in `data.notes`
    origin: Origin


class Promise(Record):
    """What a backtest leads one to expect of each later bar."""

    bars: int  # that it rests on
    bars_per_year: float
    growth: float  # the mean logarithm
    deviation: float
    market_deviation: float
    exposure: float  # gross, as a root mean square
    beta: float
    gain: float  # beyond beta times the market's return
    gain_deviation: float


class Forecast(Record):
    """What `backtests next` prints, and one line of the journal. Format 1 lacks the defaults."""

    format: int = JOURNAL_FORMAT
    strategy: str
    params: dict[str, Any]
    as_of: str  # the last close that it rests on
    made_at: str  # in UTC; in format 1, on the machine's own clock
    session: str | None = None  # that the orders are for
    exchange: str | None = None
    is_early: bool = False  # made before its last bar had closed, so a later one counts instead
    data: Data
    equity: float
    own_holdings: bool
    holdings_file: str | None = None
    symbols: dict[str, str] = {}  # the ticker for each of the broker's own names
    outside: dict[str, float] = {}  # the holdings that are left alone
    orders: list[Order]
    weights: dict[str, float]  # of every ticker in the backtest's account, after the orders
    rule: str | None  # for a single ticker, why its target is what it is
    promise: Promise | None = None
    notes: list[str] = []  # those about the data are in `data.notes`
    is_followed: bool = True  # False on a copy that ends the following
    origin: Origin


class Tested(Record):
    """What `next --from` takes of a folder: one strategy, as a run would record it."""

    format: int
    verdict: Verdict
    params: dict[str, Any]
    data: Data
    origin: Origin
