"""Read untrusted YAML as plain data. Every scalar stays text, so `on` is not a boolean and no tag runs."""

from typing import Any

from ohx.formats.text import Unreadable, decode

MAX_NODES = 100_000  # counted with aliases expanded


def parse_yaml(path: str, content: bytes, most_nodes: int = MAX_NODES) -> dict[str, Any]:
    import yaml

    left = most_nodes

    def plain(node: yaml.Node) -> Any:
        nonlocal left
        if (left := left - 1) < 0:
            raise ValueError("it is too large once its aliases are expanded")
        if isinstance(node, yaml.SequenceNode):
            items = [plain(item) for item in node.value]
            return {"!reference": items} if node.tag == "!reference" else items
        if not isinstance(node, yaml.MappingNode):
            return "" if node.tag.endswith(":null") else node.value
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, item in node.value:
            value = plain(item)
            if not key.tag.endswith(":merge"):
                own[str(plain(key))] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                merged = source | merged
        return merged | own

    try:
        # GitLab allows a header document before the real one.
        documents = [plain(node) for node in yaml.compose_all(decode(path, content), yaml.SafeLoader)]
        if documents and not isinstance(documents[-1] or {}, dict):
            raise ValueError("it is not a mapping")
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise Unreadable(path, " ".join(str(error).split())[:200]) from error
    return (documents[-1] or {}) if documents else {}
