"""How a project starts its Python tests."""

import shlex
from typing import Literal

from msgspec import Struct

FrameworkName = Literal["pytest", "unittest", "django"]
# In the value of a variable, this stands for the top of the tree under test.
TOP = "{top}"
# The label of the pytest that ohx lends starts with this, among the parts of an environment.
LENT_PYTEST = "lent-pytest-"


class Framework(Struct, frozen=True, omit_defaults=True, kw_only=True):
    name: FrameworkName = "pytest"
    variables: dict[str, str] = {}  # that the project's own files set for its tests

    # For Django and unittest.
    command: tuple[str, ...] = ()  # the arguments of `python`: a script or `-m` and a module, then theirs
    folder: str = ""  # in which the command starts
    origin: str = ""  # the file that names the command; empty if ohx chose the usual one
    doubtful: tuple[str, ...] = ()  # files with tests that the command may not find

    @property
    def title(self) -> str:
        return f"`python {shlex.join(self.command)}`" if self.command else "pytest"
