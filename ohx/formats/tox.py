"""What each tox environment runs."""

import re
from typing import Any

from msgspec.structs import replace

from ohx.checks.settings.old_shell import Command
from ohx.core.paths import name
from ohx.formats.checkers import shared_toml
from ohx.formats.tasks import Tasks
from ohx.formats.text import may_mention, parse_ini, table
from ohx.formats.values import items, lines, listed, mapping, truth, words

NAMES = ("tox.ini", "setup.cfg", "pyproject.toml", "tox.toml")
_MOST = 300


def names(text: str) -> list[str]:
    """`py{311,312}-a, lint` written out."""
    found, pending = [], re.findall(r"(?:\{[^{}]*\}|[^,\s{}])+", text)[::-1]
    for _ in range(10 * _MOST):
        if not pending:
            break
        if group := re.search(r"\{([^{}]*)\}", item := pending.pop()):
            choices = [choice.strip() for choice in group[1].split(",")][:_MOST]
            if span := re.fullmatch(r"(\d{1,3})-(\d{1,3})", group[1]):
                choices = [str(n) for n in range(int(span[1]), int(span[2]) + 1)]
            pending += [item[: group.start()] + choice + item[group.end() :] for choice in choices[::-1]]
        else:
            found.append(item)
    return found[:_MOST]


class Tox:
    def __init__(
        self, default: list[str], base: dict[str, Any], own: dict[str, Any], ini: dict[str, Any]
    ) -> None:
        self.default, self.base, self.own, self.ini = default, base, own, ini

    def tasks(self) -> Tasks:
        known = [*self.default, *self.own][:_MOST]
        return Tasks({env: self.commands(env) for env in ["py", *known]}, self.default or ["py"])

    def commands(self, env: str) -> list[Command]:
        settings = self.base | mapping(self.own.get(env))
        given = settings.get("set_env", settings.get("setenv"))
        pairs = (line.partition("=") for line in self._lines(given, env) if not isinstance(given, dict))
        variables = {k.strip(): v.strip() for k, _, v in pairs} | {
            k: str(v) for k, v in mapping(given).items()
        }
        template = Command(
            (), variables, "`ignore_outcome` is set" if truth(settings.get("ignore_outcome")) else ""
        )
        if settings.get("platform"):
            template = replace(template, conditions=(f"platform = {settings['platform']}",))
        found = []
        for key in ("commands_pre", "commands", "commands_post"):
            value = settings.get(key)
            for line in value if isinstance(value, list) else self._lines(value, env):
                argv = _toml_words(line) if isinstance(line, list) else words(_defaults(str(line)))
                if argv and argv[0].startswith(("-", "!")):
                    argv = [word for word in (argv[0][1:], *argv[1:]) if word]
                    found.append(replace(template, words=tuple(argv), harmless="tox ignores its exit code"))
                else:
                    found.append(replace(template, words=tuple(argv)))
        return found

    def _lines(self, value: object, env: str) -> list[str]:
        text = str(value or "")
        for _ in range(2):
            text = re.sub(
                r"\{\[([^\]]+)\](\w+)\}", lambda m: self.ini.get(m[1], {}).get(m[2], "")[:4000], text[:20000]
            )
        factors, found = set(env.split("-")), []
        for line in lines(text.replace("\\\n", " ")):
            if not (condition := re.match(r"([\w.,!{}-]+):\s+(.*)", line)):
                found.append(line)
            elif any(
                all((part.lstrip("!") in factors) != part.startswith("!") for part in choice.split("-"))
                for choice in names(condition[1])
            ):
                found.append(condition[2])
        return found


def _defaults(text: str) -> str:
    text = re.sub(r"\{(toxinidir|tox_root)\}/?", "./", text).replace("{envpython}", "python")
    text = re.sub(r"\{(?!posargs)[^{}]*\}", "$_", text.replace("{env_python}", "python"))
    return re.sub(r"\{posargs:?([^{}]*)\}", r"\1", text)


def _toml_words(line: list[Any]) -> list[str]:
    parts = (listed(part.get("default")) if isinstance(part, dict) else [part] for part in line)
    return [
        word
        for part in parts
        for item in map(str, part)
        for word in (words(_defaults(item)) if "{posargs" in item else [_defaults(item)])
    ]


def parse_tox(path: str, content: bytes) -> Tox | None:
    """None if tox would pass over this file."""
    if name(path) in ("setup.cfg", "pyproject.toml") and not may_mention(content, "tox"):
        return None
    if path.endswith(".toml"):
        document = shared_toml(path, content)
        found = document if name(path) == "tox.toml" else table(document, "tool", "tox")
        if found is None:
            return None
        if "legacy_tox_ini" not in found:
            default = items(found.get("env_list", found.get("envlist")))
            return Tox(default, mapping(found.get("env_run_base")), mapping(found.get("env")), {})
        content = str(found["legacy_tox_ini"]).encode(errors="replace")
    ini = parse_ini(path, content)
    if not any(section in ("tox", "tox:tox") or section.startswith("testenv") for section in ini):
        return None
    core = ini.get("tox", ini.get("tox:tox", {}))
    own = {
        env: ini[section] for section in ini if section.startswith("testenv:") for env in names(section[8:])
    }
    default = names(" ".join(items(core.get("env_list", core.get("envlist")), "\n")))
    return Tox(default, ini.get("testenv", {}), own, ini)
