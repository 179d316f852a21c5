"""Git hooks and agents' stop hooks: installing them, and what they do when they run."""
