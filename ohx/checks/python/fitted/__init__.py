"""One experiment tells real work from answers that are fitted to the tests: vary their inputs, and run both sources."""
