"""The settings of Vitest and Jest, as far as they can be read without running them."""

import json
import re

from ohx.core.paths import name
from ohx.formats.syntax import javascript
from ohx.formats.syntax.code import Code
from ohx.formats.text import Unreadable

# Settings by their path, such as ("test", "coverage", "include"). What cannot be read is listed under CODE.
Options = dict[tuple[str, ...], Code]
CODE = "(code)"
_FILE = re.compile(
    r"(vitest|vite|jest)\.(?:([\w.-]+)\.)?(?:config|workspace)(?:\.([\w-]+))?\.(?:[cm]?[jt]s|json)"
)
_WRAPPERS = ("defineConfig", "defineProject", "defineWorkspace", "mergeConfig")


def tool_of(path: str) -> str | None:
    """`vitest`, `vite` or `jest`, if the file may hold its settings."""
    found = _FILE.fullmatch(name(path))
    return "jest" if name(path) == "package.json" else found[1] if found else None


def options(path: str, content: bytes) -> Options:
    """Raises `Unreadable`."""
    if path.endswith(".json"):
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise Unreadable(path, error) from error
        if name(path) == "package.json":
            document = document.get("jest", {}) if isinstance(document, dict) else {}
        path, content = f"{path}.js", f"export default {json.dumps(document)}".encode()
    reading = _Reading()
    reading.block(javascript.read(path, content))
    return reading.found


class _Reading:
    def __init__(self) -> None:
        self.names: dict[str, Code] = {}
        self.found: Options = {}

    def block(self, block: Code) -> None:
        for code in block.kids:
            if code.kind == "declare":
                self.names |= dict.fromkeys(code.kids[0].bound(), code)
        for code in block.kids:
            if code.kind == "assign" and code.kids[0].dotted == "module.exports":
                self._value((), code.kids[-1])
            elif (code.kind, code.value) in (("export", "default"), ("return", "")) and code.kids:
                self._value((), code.kids[0])
            elif code.kind == "declare":
                # Code that is handed the settings may change them.
                calls = (
                    each
                    for each in code.walk()
                    if each.kind in ("call", "assign") and each.callee not in _WRAPPERS
                )
                if any(
                    self._resolved(kid).kind in ("object", "list")
                    for each in calls
                    for kid in map(_owner, each.kids)
                    if kid.kind == "name"
                ):
                    self._unknown((), code)
            elif code.kind != "export" and code != Code("string", "use strict"):
                self._unknown((), code)

    def _resolved(self, code: Code) -> Code:
        declaration = self.names.get(code.dotted)
        is_plain = declaration and declaration.kids[0].kind == "name"
        return (
            declaration.kids[-1]
            if declaration and is_plain and declaration.kids[-1].kind != "import"
            else code
        )

    def _value(self, key: tuple[str, ...], code: Code, depth: int = 0) -> None:
        code = self._resolved(code)
        if depth > 12:
            self._unknown(key, code)
        elif code.callee in _WRAPPERS and self._is_imported(code.callee):
            for each in code.kids[1:]:
                self._value(key, each, depth + 1)
        elif code.kind == "function" and not key and not self.found.get(("(function)",)):
            self.found["(function)",] = Code("true")
            self.block(code.kids[1])
            del self.found["(function)",]
        elif code.kind == "object":
            for each in code.kids:
                if each.kind == "pair" and each.kids[0].kind in ("string", "number"):
                    inner = (*key, each.kids[0].value)
                    self._value(inner, each.kids[1], depth + 1)
                else:
                    self._unknown(key, each)
        elif not key and code.kind != "list":
            self._unknown(key, code)
        else:
            value = (
                code.with_kids(map(self._closed, code.kids)) if code.kind == "list" else self._closed(code)
            )
            if key in self.found:  # Whether the two are merged depends on how they meet.
                self._unknown(key, self.found[key])
            self.found[key or ("test", "projects")] = value

    def _is_imported(self, wrapper: str) -> bool:
        source = self.names[wrapper].kids[-1] if wrapper in self.names else Code("")
        return source.kind == "import" and not source.value.startswith("/")

    def _unknown(self, key: tuple[str, ...], code: Code) -> None:
        earlier = self.found.get((*key, CODE), Code("list"))
        self.found[*key, CODE] = Code("list", "", (*earlier.kids, self._closed(code)))

    def _closed(self, code: Code) -> Code:
        """The value together with the declarations on which it depends."""
        used = sorted(code.free & self.names.keys())
        for each in used:
            used += sorted(self.names[each].free & self.names.keys() - set(used))
        return (
            Code("depending", "", (code, *(self.names[each] for each in used)), code.node) if used else code
        )


def _owner(code: Code) -> Code:
    while code.kind == "member":
        code = code.kids[0]
    return code
