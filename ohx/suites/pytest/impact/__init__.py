"""Which locked tests an edit can reach, so that a quick run can spare the others. `docs/speed.md` has the argument."""
