"""Run by itself in the sandbox: `hooks.py BACKEND HOOK OUTPUT [BACKEND-PATH...]` calls one hook of a build backend."""

import functools
import importlib.util
import json
import os
import subprocess
import sys


def call(backend: str, hook: str, output: str, *paths: str) -> None:
    # This plugin ships the files that git tracks. A source archive has its own list of them.
    if importlib.util.find_spec("setuptools_scm") and not any(map(os.path.exists, ("PKG-INFO", ".git"))):
        commit = "git init -q && git add -f . && git -c user.name=ohx -c user.email=ohx commit -qm tree"
        subprocess.run(commit, shell=True)
    sys.path[:0] = [os.path.abspath(path) for path in paths]
    sys.argv[1:] = []
    module, _, attribute = backend.partition(":")
    found = functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
    if hook.startswith("get_requires"):
        with open(os.path.join(output, "requires.json"), "w", encoding="utf-8") as file:
            json.dump(list(getattr(found, hook, list)()), file)
    else:
        # A backend need have no other hook than `build_wheel`.
        getattr(found, hook, found.build_wheel)(output)


if __name__ == "__main__":
    call(*sys.argv[1:])
