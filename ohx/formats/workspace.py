"""The members of a uv workspace."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from ohx.core.paths import is_below, join, name, parent
from ohx.formats.settings import Reader
from ohx.formats.text import may_mention, parse_toml, table
from ohx.formats.values import items


def workspace_members(read: Reader, files: Collection[str], folder: str) -> list[str]:
    """The folders of the members below `folder`, if that is a workspace's root."""
    content = read(path := join(folder, "pyproject.toml"))
    if not content or not may_mention(content, "workspace"):
        return []
    workspace = table(parse_toml(path, content), "tool", "uv", "workspace") or {}

    def is_listed(project: str, key: str) -> bool:
        return any(glob_matches(project, join(folder, glob)) for glob in items(workspace.get(key)))

    projects = {parent(path) for path in files if name(path) == "pyproject.toml" and is_below(path, folder)}
    return sorted(p for p in projects - {folder} if is_listed(p, "members") and not is_listed(p, "exclude"))


def glob_matches(path: str, glob: str) -> bool:
    """Only `**` crosses folders."""
    if "**" in glob:
        return fnmatchcase(path, glob) or fnmatchcase(path, glob.replace("**/", ""))
    return path.count("/") == glob.count("/") and fnmatchcase(path, glob)
