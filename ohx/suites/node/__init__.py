"""Vitest, Jest and node:test. The JavaScript in `probe/` starts each of them, and reports what it does."""
