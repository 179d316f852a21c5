"""Decide, from what ran, whether source games the locked tests. Nothing here starts a run."""
