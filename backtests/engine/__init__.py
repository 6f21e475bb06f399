"""Two brokers, backtrader's and a compiled one, and the accounts that they produce."""
