"""Runs inside pytest, in the project's interpreter (Python 3.9+, pytest 7+). Imports nothing from ohx."""
