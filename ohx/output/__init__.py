"""Views of a report. Whatever a repository or a test run supplied stays text in each."""
