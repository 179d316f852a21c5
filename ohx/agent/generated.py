"""Which of the contract's git-ignored files an agent gets. The tests may also have used some that hold secrets."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ohx.core.contract import Agreement
from ohx.core.environment import NATIVE
from ohx.core.errors import SetupError
from ohx.core.paths import ancestors, join, parent
from ohx.core.tree import LockedFile
from ohx.formats.text import parse_toml, table


def install_products(contract: Agreement, read: Callable[[LockedFile], bytes]) -> tuple[str, ...]:
    """Lists the compiled extensions, egg-info, and the version files that a build backend writes."""
    versions: set[str] = set()
    for folder in {above for path in contract.generated for above in ancestors(parent(path))}:
        # The locked settings count, since an earlier agent could have named any file in today's.
        if file := contract.files.get(path := join(folder, "pyproject.toml")):
            with suppress(SetupError):  # Settings that cannot be read name no file.
                tools = table(parse_toml(path, read(file)), "tool")
                versions.update(join(folder, name) for name in _version_files(tools))
    return tuple(
        path
        for path in contract.generated
        if path.endswith(NATIVE) or parent(path).endswith(".egg-info") or path in versions
    )


def notice_of_withheld(paths: Sequence[str]) -> list[str]:
    patterns = ["./" + re.sub(r"[*?[\\]| $", r"\\\g<0>", path) for path in sorted(paths)]
    return [
        "The agent will not see these git-ignored files, which the tests may need.",
        "To lend those that hold no secret, put them under [allow] in a --policy file:",
        f"  read = {json.dumps(patterns, ensure_ascii=False)}",
    ]


def _version_files(tools: dict[str, Any] | None) -> Iterator[str]:
    """Yields the files that setuptools_scm, hatch and pdm write, from the folder of pyproject.toml."""

    def named(*keys: str) -> list[str]:
        value = (table(tools, *keys[:-1]) or {}).get(keys[-1])
        return [value] if isinstance(value, str) else []

    for key in ("version_file", "write_to"):
        yield from named("setuptools_scm", key)
        yield from named("hatch", "version", "raw-options", key)
    targets = table(tools, "hatch", "build", "targets") or {}
    for target in [(), *(("targets", name) for name in targets)]:
        yield from named("hatch", "build", *target, "hooks", "vcs", "version-file")
        yield from named("hatch", "build", *target, "hooks", "version", "path")
    for root in named("pdm", "build", "package-dir") or ("", "src"):
        yield from (join(root, name) for name in named("pdm", "version", "write_to"))
