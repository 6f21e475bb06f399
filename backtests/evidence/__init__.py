"""Baselines, the look-ahead guard and the luck test: should the result be believed?"""
