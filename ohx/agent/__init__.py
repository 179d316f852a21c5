"""Supervise an agent: what it may do, what it attempted, and what came of it."""
