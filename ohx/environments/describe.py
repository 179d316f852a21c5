"""Run by itself at locking: says what an interpreter has, without importing any of it."""

import json
import os
import pkgutil
import platform
import site
import sys
import sysconfig
from importlib import metadata


def describe() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.abspath(__file__))]
    sites = [folder for folder in sys.path if folder in site.getsitepackages()]
    paths = sysconfig.get_paths()
    library = [entry for entry in sys.path if entry == paths["stdlib"] or entry.endswith("lib-dynload")]
    plugins, pytest_version = {}, None
    for distribution in metadata.distributions(path=sites):
        if (distribution.metadata["Name"] or "").lower() == "pytest":
            pytest_version = pytest_version or distribution.version
        for point in distribution.entry_points:
            if point.group == "pytest11":
                plugins[point.name] = point.value
    shared = [sysconfig.get_config_var(name) or "" for name in ("LIBDIR", "INSTSONAME")]
    description = {
        "version": platform.python_version(),
        "stdlib": paths["stdlib"],
        "shared_library": os.path.join(*shared) if sysconfig.get_config_var("Py_ENABLE_SHARED") else None,
        "sites": sites,
        "pytest_version": pytest_version,
        "plugins": plugins,
        "standard": [*sys.builtin_module_names, *(m.name for m in pkgutil.iter_modules(library))],
        "installed": [module.name for module in pkgutil.iter_modules(sites)],
    }
    with os.fdopen(int(os.environ["OHX_EVENTS_FD"]), "w") as events:
        events.write(json.dumps(description) + "\n")


if __name__ == "__main__":
    describe()
