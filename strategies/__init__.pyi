from .core.costs import Costs as Costs
from .core.strategy import SignalStrategy as SignalStrategy
from .core.trading import Trading as Trading
