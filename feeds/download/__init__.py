"""Prices by ticker: from the cache, from Yahoo, or from the bundled sample."""
