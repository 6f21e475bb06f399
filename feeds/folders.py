"""Where the product keeps the user's own data."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """`BACKTESTS_HOME`, or the platform's folder for user data. It may not exist yet.

    Example:
        from feeds import home
        print(home() / "journal.jsonl")
    """
    chosen = os.environ.get("BACKTESTS_HOME")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path("mined-backtests")
