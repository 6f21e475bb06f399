from .contract import check as check
from .errors import InputError as InputError
from .errors import LookAheadError as LookAheadError
from .forecast import next_order as next_order
from .listing import list_strategies as list_strategies
from .result import Result as Result
from .runner import backtest as backtest
from .studies.catalogue import mine as mine
