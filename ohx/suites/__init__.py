"""One folder or file for each kind of test suite."""
