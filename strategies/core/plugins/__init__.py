"""Finds and loads plugins of both kinds."""
