"""The corpus, and the programs that run inside the sandbox."""
