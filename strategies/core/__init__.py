"""What every strategy stands on: trading rules, the backtrader strategy, and discovery."""
