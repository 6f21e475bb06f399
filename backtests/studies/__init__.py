"""Studies that find structure across stocks and series: `backtests mine STUDY`."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so that `--help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
