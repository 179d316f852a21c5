"""What each new test of a change shows about it."""
