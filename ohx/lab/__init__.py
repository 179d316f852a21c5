"""The only code that starts a project's tests: which runs a suite gets, the one retry, and the real lab."""
