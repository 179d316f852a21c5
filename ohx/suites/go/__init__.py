"""`go test` as a runner: one suite for each module."""
