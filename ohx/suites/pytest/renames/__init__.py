"""Make the locked tests follow what a change moved or renamed. `docs/rules-renames.md` says what is followed."""
