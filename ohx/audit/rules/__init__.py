"""The static rules, a small family to a file."""
