"""The pytest suite: what to lock, how to start pytest with the probe, and how to read its events."""
