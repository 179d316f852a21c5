"""`ohx doctor`: try each thing that ohx needs on this machine."""
