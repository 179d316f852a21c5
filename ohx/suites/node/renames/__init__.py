"""Make locked JavaScript tests follow what a change moved or renamed, as `docs/rules-renames.md` says."""
