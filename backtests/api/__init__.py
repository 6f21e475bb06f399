"""The exported functions, and how their results are saved and shown."""
