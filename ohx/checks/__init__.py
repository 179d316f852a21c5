"""Rules: each file looks at a change for one kind of finding."""
