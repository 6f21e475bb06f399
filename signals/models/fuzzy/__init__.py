"""Fuzzy time series: a core for any series, and the model that trades on it."""
