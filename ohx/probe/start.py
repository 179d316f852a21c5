"""The script that the sandbox starts: `python -s start.py PLAN`."""

import importlib
import importlib.util
import os
import sys

PACKAGE = "_ohx_probe"


def start() -> None:
    # Loaded under a name of its own, so that no module of the probe shadows one of the project's.
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    spec = importlib.util.spec_from_file_location(
        PACKAGE, os.path.join(here, "__init__.py"), submodule_search_locations=[here]
    )
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(PACKAGE + ".session").main(sys.argv[1])


if __name__ == "__main__":
    start()
