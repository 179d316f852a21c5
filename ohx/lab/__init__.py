"""Run pytest on a throwaway tree in the sandbox, and turn its events into results."""
