"""Make the locked tests follow what a change moved or renamed. `docs/renames.md` says what is followed."""
