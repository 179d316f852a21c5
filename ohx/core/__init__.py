"""Data, and the pure functions that turn runs into a verdict. Nothing here does I/O."""
