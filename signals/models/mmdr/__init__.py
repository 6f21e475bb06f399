"""Relational rule discovery (MMDR), after Kovalerchuk and Vityaev."""
