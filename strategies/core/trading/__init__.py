"""Costs, sizing, stops and orders, written once for both brokers."""
