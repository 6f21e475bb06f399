from .base import Signal as Signal
from .base import UniverseSignal as UniverseSignal
from .model import Model as Model
from .models.bias_tree import BiasTree as BiasTree
from .models.bp_net import BPNet as BPNet
from .models.filter_rule import FilterRule as FilterRule
from .models.filter_tree import FilterTree as FilterTree
from .vote import Vote as Vote
