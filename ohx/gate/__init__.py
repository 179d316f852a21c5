"""The use cases: lock, verify, status, accept."""
