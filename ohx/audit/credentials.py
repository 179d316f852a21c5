"""Find credentials, and keep them out of everything that is printed."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ohx.audit.reading.settings import variables
from ohx.audit.subject import Subject
from ohx.core.paths import name
from ohx.formats.shell.commands import Command

_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:sk-(?=[\w-]{0,60}[\dA-Z])[\w-]{20,}|[sr]k_live_\w{12,}|gh[pousr]_\w{20,}|github_pat_\w{20,}"
    r"|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{24,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|xox[abprs]-[\w-]{10,}"
    r"|npm_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}|eyJ[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]+)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\\n|\s)*[\w+/=]{16,}"
)
_IN_CONTEXT = re.compile(
    r"://[^\s/:@]{0,200}:([^\s/@]{1,500})@|(?i:authorization: *(?:bearer|token|basic)) +([^\s\"']+)"
)
_ADDRESS_PARTS = re.compile(r"(?<=://)[^\s/]{1,700}(?=@)|(?<=[?&])\w{1,40}=[^\s,]+")
_SECRET_NAME = re.compile(
    r"(?i)(^|_)(\w*password|passwd|passphrase|pass|\w+_pwd|secret|\w*token|credentials?|pat"
    r"|(api|access|secret|private|license|encryption|signing|master|auth|openai|anthropic)_?key(_base)?)(_?\d+)?$"
)
_NOT_SECRET_NAME = re.compile(
    r"(?i)(^|_)(pad|eos|bos|unk|sep|cls|mask|stop|max|use|skip|require|enable|public|to|gpg|pgp|apt|cache)_"
)
_PLACEHOLDER = re.compile(
    r"(?i)^(true|false|yes|no|on|off|none|null|unset|empty|required|\d{1,5}|test|\*+|\.+)$|^[/~<]|^\./|\$[\w{(]|\{\{|\.\.\.$"
    r"|change_?-?(me|it|this)|replace_?-?(me|with)|^(\w+-)?(your|insert)[-_ ]|placeholder|x{4}|dummy|redacted|todo"
    r"|not[-_ ]?(set|needed|used)|[-_]here$"
)
_ENV_FILE = re.compile(r"\.env(rc|\..+)?|.+\.env")
_SHORTEST = 6


class Credential(Struct, frozen=True):
    path: str
    line: int
    name: str  # of its variable, if it has one
    value: str
    sure: bool


def _judge(path: str, line: int, key: str, value: str, by_name: bool = True) -> Iterator[Credential]:
    for token in _TOKEN.findall(value):
        if not re.search(r"(?i)x{8}|your[-_]|placeholder", token):
            yield Credential(path, line, key, token, True)
    for found in map("".join, _IN_CONTEXT.findall(value)):
        if not _PLACEHOLDER.search(found):
            yield Credential(path, line, key, found, len(found) >= 8)
    random_key = key.upper().endswith("_KEY") and re.fullmatch(
        r"(?=.*\d)(?=.*[a-zA-Z])[A-Za-z0-9+/=]{20,}", value
    )
    named = by_name and (random_key or _SECRET_NAME.search(key[-100:])) and not _NOT_SECRET_NAME.search(key)
    if named and value and not _PLACEHOLDER.search(value) and not re.match(r"https?://", value):
        yield Credential(
            path, line, key, value, len(value) >= 8 and not (value.isalpha() and value.islower())
        )


def _passwords(command: Command) -> Iterator[Credential]:
    for text in (" ".join(each.arguments) for each in command.piped if command.program == "chpasswd"):
        yield from _judge(command.path, command.line, "password", text.partition(":")[2])


def find_credentials(subject: Subject) -> Iterator[Credential]:
    files = subject.files
    for image in subject.images:
        for line, key, value in image.settings:
            yield from _judge(image.path, line, key, value)
        for step in image.instructions:
            if step.name not in ("RUN", "ENV", "ARG"):
                yield from _judge(image.path, step.line, "", " ".join([*step.words, step.script]))
        baked = {(key, value) for _, key, value in image.settings}
        for command in (command for stage in image.stages for command in stage.commands):
            said = [
                word
                for word in (*command.words, command.stdin or "")
                if all(v not in word for _, v in baked if len(v) > 7)
            ]
            yield from _judge(command.path, command.line, "", " ".join(said))
            yield from _passwords(command)
            pairs = [word.strip().removeprefix("export ").partition("=")[::2] for word in said if "=" in word]
            for key, value in {*command.env.items(), *pairs} - baked:
                if re.fullmatch(r"(--)?[\w-]+", key):
                    yield from _judge(command.path, command.line, key.strip("-").replace("-", "_"), value)
    for path, service_name, service in subject.services:
        for key, value in variables(service.get("environment")).items():
            yield from _judge(path, files.line(path, service_name, key), key, value)
    for section in ("environment", "agent", "verifier", "solution"):
        for key, value in variables(subject.setting(section, "env")).items():
            yield from _judge(
                subject.settings_path, files.line(subject.settings_path, section, key), key, value
            )
    for path in (path for path in files.paths if _ENV_FILE.fullmatch(name(path))):
        by_name = not re.search(r"example|sample|template|dist", name(path))
        for number, text in enumerate((files.text(path) or "").split("\n"), 1):
            if found := re.match(
                r"""\s*(?:export\s+)?(\w+)\s*[=:]\s*(?:"([^"]*)"|'([^']*)'|([^\s#]\S*))""", text
            ):
                yield from _judge(path, number, found[1], found[2] or found[3] or found[4] or "", by_name)


def scrubbed(text: str, secrets: Iterable[str] = ()) -> str:
    """Messages quote names, paths and addresses, and any of these could hold a credential."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[redacted]") if len(secret) >= _SHORTEST else text
    return _ADDRESS_PARTS.sub("[redacted]", _TOKEN.sub("[redacted]", text))
