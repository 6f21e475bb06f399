"""Runs a task over many items, on this machine's cores or a Dask cluster, and keeps their order."""

from backtests.workers.job import in_a_worker
from backtests.workers.workers import Workers

__all__ = ["Workers", "in_a_worker"]
