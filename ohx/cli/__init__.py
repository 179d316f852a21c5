"""The command line: one module a command."""

import sys

# Container images often turn this off, and uv installs no bytecode. ohx imports only its own packages, and
# compiling them at every start would triple the wait for a hook.
sys.dont_write_bytecode = False
