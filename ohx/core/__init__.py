"""Frozen data and the verdict as a pure function. No I/O."""
