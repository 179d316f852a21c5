"""Where syntax cannot tell a refactor from a weakening, both versions of the tests meet the same faults."""
