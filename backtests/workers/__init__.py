"""Runs a task over many items, on this machine's cores or a Dask cluster, and keeps their order."""

from backtests.workers.workers import Workers

__all__ = ["Workers"]
