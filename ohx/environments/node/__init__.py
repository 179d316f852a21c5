"""Node, and the packages of npm and pnpm."""
