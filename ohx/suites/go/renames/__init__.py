"""Make the locked tests follow what a change moved or renamed. `docs/go.md` says what is followed."""
