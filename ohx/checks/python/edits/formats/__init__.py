"""Compare two versions of a test file that is no module of test functions."""
