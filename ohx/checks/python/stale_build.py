"""The source of a generated file changed, and nothing rebuilds that file."""

import re
from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.core.environment import NATIVE
from ohx.core.findings import Finding, Rule
from ohx.core.paths import is_below, name
from ohx.suites.pytest.change import PythonChange

STALE_BUILD = Rule("stale-build")
_COMPILED = re.compile(
    r".*\.([ch](c|h|pp|xx)?|inc|mm?|s|cu|go|rs|pyx|px[di]|f(77|90|95)?|pyf|zig|i|tp)", re.I
)
_BUILD_FILES = ("setup.py", "meson.build", "CMakeLists.txt", "Cargo.toml", "Cargo.lock")
_GENERATORS = re.compile(r".*\.(proto|g4|y|l|ui|qrc|thrift|fbs|capnp|asdl|gram|py\.in)")


def check(change: PythonChange) -> Iterator[Finding]:
    terms, generated = change.contract.terms, change.contract.generated
    if terms.settings.build is not None:
        return
    native = [path for path in generated if path.endswith(NATIVE)]
    modules = [path for path in generated if path.endswith(".py") and "version" not in name(path)]
    for path in change.paths:
        stem = name(path).partition(".")[0]
        if not is_below(path, terms.layout.folder):
            continue
        if _COMPILED.fullmatch(path) or name(path) in _BUILD_FILES:
            stale = native
        elif _GENERATORS.fullmatch(path):
            stale = modules
        else:
            # A Python module compiled in place (mypyc, Cython): the binary wins at import.
            stale = [binary for binary in native if binary.startswith(path.removesuffix(".py") + ".")]
        if stale:
            built = next((file for file in stale if name(file).startswith(stem)), stale[0])
            yield STALE_BUILD.finding(
                f"This changed, but the tests ran against the old {built}",
                "The locked settings need a `build` command that rebuilds it, "
                'such as build = "python setup.py build_ext --inplace".',
                path=path,
                line=1,
            )


CHECK = StaticCheck(STALE_BUILD, check)
