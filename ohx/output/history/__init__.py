"""The views of `ohx history`."""
