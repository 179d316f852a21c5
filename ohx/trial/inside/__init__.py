"""Runs in the sandbox, beside an answer. Imports nothing from ohx."""
