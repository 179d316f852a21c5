"""Decide whether edited tests check as much as the locked ones. Nothing here starts a run."""
