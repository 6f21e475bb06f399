from .base import Signal as Signal
from .base import UniverseSignal as UniverseSignal
from .model import Model as Model
from .models.bias_tree import BiasTree as BiasTree
