"""The command line: one module a command."""

import resource
import sys

# Container images often turn this off, and uv installs no bytecode. ohx imports only its own packages, and
# compiling them at every start would triple the wait for a hook.
# Under a limit on file size, Python would keep a file that was cut short, and then fail to load it.
sys.dont_write_bytecode = resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY
