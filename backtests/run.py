"""`python -m backtests.run ARGS` is `backtests run ARGS`."""

import sys

from backtests.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
