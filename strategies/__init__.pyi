from .core.trading.costs import Costs as Costs
from .core.trading.settings import Trading as Trading
from .core.trading.strategy import SignalStrategy as SignalStrategy
