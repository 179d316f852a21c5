"""Signatures, records and chains. No I/O."""
