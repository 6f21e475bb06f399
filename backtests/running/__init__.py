"""One run: prepare it, measure it and judge it."""
