"""`python as_nobody.py PYTHON PACKAGE ARGUMENT...` is `ohx ARGUMENT...`, run by the user `nobody`.

Root's interpreter and checkout may be closed to that user. So everything is imported first, and the
sandbox is pointed at an open interpreter, PYTHON, and an open copy of the package, PACKAGE.
"""

import ast
import concurrent.futures.thread  # noqa: F401
import contextlib
import encodings.utf_8_sig  # noqa: F401
import importlib
import os
import pkgutil
import pwd
import sys
from pathlib import Path

from cryptography.hazmat.backends import openssl  # noqa: F401

import ohx
from ohx.cli.main import main
from ohx.sandbox.view import INTERPRETER

python, package = Path(sys.argv.pop(1)), Path(sys.argv.pop(1))
original = Path(ohx.__file__).parent
for found in pkgutil.walk_packages(ohx.__path__, "ohx."):
    if found.name.startswith(
        (
            "ohx.suites.pytest.probe",
            "ohx.environments.describe",
            "ohx.trial.inside",
            "ohx.sandbox.inside.",
            "ohx.__main__",
        )
    ):
        continue
    module = importlib.import_module(found.name)
    for node in ast.walk(ast.parse(Path(module.__file__).read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom) and node.col_offset:  # a lazy import
            with contextlib.suppress(ImportError, OSError):  # for another system
                importlib.import_module(getattr(node, "module", None) or node.names[0].name)
    for name, value in list(vars(module).items()):
        if isinstance(value, Path) and value == INTERPRETER:
            setattr(module, name, python)
        elif isinstance(value, Path) and value.is_relative_to(original):
            setattr(module, name, package / value.relative_to(original))
sys.base_prefix = str(python.parent.parent)
user = pwd.getpwnam("nobody")
os.setgroups([])
os.setgid(user.pw_gid)
os.setuid(user.pw_uid)
main()
