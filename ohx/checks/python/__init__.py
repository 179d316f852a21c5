"""The checks that read Python, or need pytest's probe."""
