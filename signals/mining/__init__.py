"""Algorithms that find structure across stocks and series. No files, money or pictures."""
