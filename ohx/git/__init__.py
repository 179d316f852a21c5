"""Reads repositories without changing them, and without running anything that they configure."""
