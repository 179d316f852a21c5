"""Parsers for what a target holds. Nothing here runs any of it."""
