"""Runs a task over many items, on this machine's cores or a Dask cluster, and keeps their order."""

from backtests.parallel.workers import Workers

__all__ = ["Workers"]
