"""The settings of each tox environment, in one form for INI and TOML, and the commands that it runs."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from ohx.core.frameworks import TOP
from ohx.core.paths import join, name, parent
from ohx.formats.settings import Reader
from ohx.formats.shell.steps import Step
from ohx.formats.tasks import UNKNOWN, Tasks
from ohx.formats.text import Unreadable, decode, may_mention, parse_ini, parse_toml, table
from ohx.formats.values import items, lines, listed, mapping, truth, words

NAMES = ("tox.ini", "setup.cfg", "pyproject.toml", "tox.toml")
_MOST_NAMES = 3000
_MOST_TEXT = 100_000
_MOST_NESTED, _MOST_SUBSTITUTIONS = 3, 12  # in the value of one variable


def env_names(path: str, text: str) -> list[str]:
    """Write out a list such as `py{311,312}-a, lint`."""
    found: list[str] = []
    pending = re.findall(r"(?:\{[^{}]*\}|[^,\s{}])+", text)[::-1]
    while pending:
        if len(found) + len(pending) > _MOST_NAMES:
            raise Unreadable(path, f"it names more than {_MOST_NAMES:,} environments")
        if group := re.search(r"\{([^{}]*)\}", item := pending.pop()):
            choices = [choice.strip() for choice in group[1].split(",")]
            if span := re.fullmatch(r"(\d{1,3})-(\d{1,3})", group[1]):
                choices = [str(n) for n in range(int(span[1]), int(span[2]) + 1)]
            pending += [item[: group.start()] + choice + item[group.end() :] for choice in choices[::-1]]
        else:
            found.append(item)
    return found


class Tox(Struct, frozen=True):
    path: str
    default: list[str]
    base: dict[str, Any]
    own: dict[str, Any]  # by environment
    sections: dict[str, dict[str, str]] = {}  # An INI file can refer to them as `{[section]key}`.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(["py", *self.default, *self.own]))

    def setting(self, env: str, key: str) -> list[Any]:
        """The entries of a TOML list, or the lines of an INI value that apply to this environment."""
        value = (self.base | mapping(self.own.get(env))).get(key)
        if isinstance(value, dict):
            return [f"{variable}={text}" for variable, text in value.items()]
        return value if isinstance(value, list) else list(self._lines(str(value or ""), set(env.split("-"))))

    def _lines(self, text: str, factors: set[str]) -> Iterator[str]:
        for _ in range(2):
            text = re.sub(
                r"\{\[([^\]]+)\](\w+)\}", lambda m: self.sections.get(m[1], {}).get(m[2], ""), text, count=100
            )
            if len(text) > _MOST_TEXT:
                raise Unreadable(self.path, "a value is too long")
        for line in lines(text.replace("\\\n", " ")):
            if not (condition := re.match(r"([\w.,!{}-]+):\s+(.*)", line)):
                yield line
            elif any(
                all((part.lstrip("!") in factors) != part.startswith("!") for part in choice.split("-"))
                for choice in env_names(self.path, condition[1])
            ):
                yield condition[2]

    def folder(self, env: str) -> str:
        """The folder in which its commands start."""
        named = "".join(str(line) for key in ("changedir", "change_dir") for line in self.setting(env, key))
        return join(parent(self.path), _substituted(named))

    def variables(self, env: str, read: Reader) -> dict[str, str]:
        """Those that `setenv` gives, with no variable set outside tox. A part that only tox knows becomes `UNKNOWN`."""
        found: dict[str, str] = {}
        for key in ("setenv", "set_env"):
            for variable, value in self._assignments(env, key):
                if variable == "file":
                    path = join(parent(self.path), _substituted(str(value)))
                    pairs = (line.partition("=") for line in lines(decode(path, read(path) or b"")))
                    found |= {left.strip(): right.strip() for left, equals, right in pairs if equals}
                else:
                    found[variable] = str(value.get("default", UNKNOWN) if isinstance(value, dict) else value)
        return {variable: self._expanded(text, found, {variable}) for variable, text in found.items()}

    def _assignments(self, env: str, key: str) -> Iterator[tuple[str, object]]:
        value = (self.base | mapping(self.own.get(env))).get(key)
        for entry in [value] if isinstance(value, dict) else self.setting(env, key):
            if isinstance(entry, dict):
                yield from entry.items()
            elif found := re.fullmatch(r"(file)\|(.*)|(\w+)\s*=\s*(.*)", str(entry)):
                yield found[1] or found[3], found[2] or found[4] or ""

    def _expanded(self, text: str, variables: dict[str, str], within: set[str]) -> str:
        top = join(TOP, parent(self.path))
        plain = {"toxinidir": top, "tox_root": top, "/": "/", ":": ":"}

        def substitute(found: re.Match[str]) -> str:
            if not found[1].startswith("env:"):
                # Braces that hold no name, as those of JSON, stay as they are.
                return plain.get(found[1], UNKNOWN if re.fullmatch(r"[\w\[\]:.-]+", found[1]) else found[0])
            variable, has_default, default = found[1][4:].partition(":")
            if variable in variables and variable not in within and len(within) < _MOST_NESTED:
                return self._expanded(variables[variable], variables, within | {variable})
            return self._expanded(default, variables, within) if has_default else ""

        expanded = re.sub(r"(?<!\\)\{((?:[^{}]|\{[^{}]*\})*)\}", substitute, text, count=_MOST_SUBSTITUTIONS)
        return re.sub(r"\\([{}])", r"\1", expanded)[:_MOST_TEXT]

    def steps(self, env: str) -> list[Step]:
        pairs = (str(line).partition("=") for key in ("setenv", "set_env") for line in self.setting(env, key))
        outer = Step(
            env={variable.strip(): text.strip() for variable, _, text in pairs},
            ignored="`ignore_outcome` is set" if any(map(truth, self.setting(env, "ignore_outcome"))) else "",
            conditions=tuple(f"platform = {system}" for system in self.setting(env, "platform")),
        )
        found = []
        for key in ("commands_pre", "commands", "commands_post"):
            for first, *rest in filter(None, map(_words, self.setting(env, key))):
                ignored = "tox ignores its exit code" if first.startswith(("-", "!")) else ""
                argv = tuple(filter(None, (first.lstrip("-!"), *rest)))
                found.append(Step(argv, self.path, ignored=ignored).within(outer))
        return found


def _words(command: object) -> list[str]:
    """The words of a command when tox is given no arguments of its own."""
    if not isinstance(command, list):
        return words(_substituted(str(command)))
    found = []
    for part in command:
        for item in map(str, listed(part.get("default")) if isinstance(part, dict) else [part]):
            found += _words(item) if "{posargs" in item else [_substituted(item)]
    return found


def _substituted(text: str) -> str:
    text = re.sub(r"\{(toxinidir|tox_root)\}/?", "./", re.sub(r"\{env_?python\}", "python", text))
    return re.sub(r"\{posargs:?([^{}]*)\}", r"\1", re.sub(r"\{(?!posargs)[^{}]*\}", UNKNOWN, text))


def parse_tox(path: str, content: bytes) -> Tox | None:
    """Return None if tox would pass over this file."""
    if name(path) in ("setup.cfg", "pyproject.toml") and not may_mention(content, "tox"):
        return None
    if path.endswith(".toml"):
        document = parse_toml(path, content)
        found = document if name(path) == "tox.toml" else table(document, "tool", "tox")
        if found is None:
            return None
        if "legacy_tox_ini" not in found:
            default = items(found.get("env_list", found.get("envlist")))
            return Tox(path, default, mapping(found.get("env_run_base")), mapping(found.get("env")))
        content = str(found["legacy_tox_ini"]).encode(errors="replace")
    ini = parse_ini(path, content)
    if not any(section in ("tox", "tox:tox") or section.startswith("testenv") for section in ini):
        return None
    core = ini.get("tox", ini.get("tox:tox", {}))
    own = {env: ini[key] for key in ini if key.startswith("testenv:") for env in env_names(path, key[8:])}
    default = env_names(path, " ".join(items(core.get("env_list", core.get("envlist")), "\n")))
    return Tox(path, default, ini.get("testenv", {}), own, ini)


def environments(path: str, content: bytes) -> Tasks | None:
    tox = parse_tox(path, content)
    return Tasks(tox.names, tox.default or ["py"], tox.steps) if tox else None
