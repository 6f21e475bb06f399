from .backtrader_feed import BarsFeed as BarsFeed
from .errors import InputError as InputError
from .market import Market as Market
from .market import Panel as Panel
from .simulator import simulate_bars as simulate_bars
from .simulator import simulate_market as simulate_market
