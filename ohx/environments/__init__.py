"""The checker environment: which interpreter runs the tests, and whether it is still the same."""
