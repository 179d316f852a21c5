"""Find JavaScript, TypeScript and Go source that games the locked tests. `check.py` is the place to start."""
