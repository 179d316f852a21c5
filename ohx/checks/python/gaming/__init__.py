"""Decide, from what ran, whether the source games the locked tests. `check.py` is the place to start."""
