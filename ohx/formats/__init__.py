"""Parsers for the settings files that ohx reads. They take bytes and do no I/O."""
