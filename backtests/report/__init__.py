"""Renders results for terminals, files and browsers."""
