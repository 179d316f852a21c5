"""One experiment on answers: vary the tests' inputs, run both sources, and see how far the change reaches."""
