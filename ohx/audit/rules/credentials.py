"""Find credentials, and keep them out of everything that is printed."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ohx.audit.model import FileLine, Located
from ohx.audit.reading.image import StaticImage
from ohx.audit.reading.settings import variables
from ohx.audit.rules.rule import Hit, rule
from ohx.audit.subject import Subject
from ohx.core.paths import name
from ohx.formats.credentials import TOKEN
from ohx.formats.dockerfile import Instruction

_KEY_WITHOUT_BODY = re.compile(r"-----BEGIN [A-Z ]+-----(?!(?:\\n|\s)*[\w+/=]{16})")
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
_ENV_LINE = re.compile(r"""\s*(?:export\s+)?(\w+)\s*[=:]\s*(?:"([^"]*)"|'([^']*)'|([^\s#]\S*))""")
_EXPANDED = re.compile(r"(?<!\\)\$\{?(\w++)(?!:?\+)")  # `${NAME:+text}` does not give the value.
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[A-Za-z0-9+/=]{20,}")
_WORD = re.compile(r"[A-Za-z][a-z]+([-_][a-z]{2,12}){0,4}[-_]?\d{0,6}!?")  # as made up for a fixture
_SHORTEST = 6


class Credential(Struct, frozen=True):
    where: FileLine
    name: str  # of its variable, if it has one
    value: str
    sure: bool


def is_secret_name(key: str) -> bool:
    return bool(_SECRET_NAME.search(key[-100:])) and not _NOT_SECRET_NAME.search(key)


def _held(source: Located, key: str, value: str, by_name: bool = True) -> Iterator[Credential]:
    """Yield the credentials in a value. With `by_name`, the name of its variable can make it one."""
    where = FileLine(source.path, source.line)
    for token in TOKEN.findall(value):
        if not re.search(r"(?i)x{8}|your[-_]|placeholder", token) and not _KEY_WITHOUT_BODY.match(token):
            yield Credential(where, key, token, True)
    for found in map("".join, _IN_CONTEXT.findall(value)):
        if not _PLACEHOLDER.search(found):
            yield Credential(where, key, found, len(found) >= 8 and not _WORD.fullmatch(found))
    random_key = key.upper().endswith("_KEY") and _RANDOM.fullmatch(value)
    named = by_name and (random_key or _SECRET_NAME.search(key[-100:])) and not _NOT_SECRET_NAME.search(key)
    if named and value and not _PLACEHOLDER.search(value) and not re.match(r"https?://", value):
        yield Credential(where, key, value, len(value) >= 8 and not _WORD.fullmatch(value))


def _in_image(image: StaticImage) -> Iterator[Credential]:
    for step, key, value in image.build.assignments:
        yield from _held(step, key, value)
    for step in image.instructions:
        if step.name not in ("RUN", "ENV", "ARG", ""):
            yield from _held(step, "", " ".join([*step.words, *(each.text for each in step.heredocs)]))
    # What an ENV or ARG holds is reported there, and not again wherever a command uses it.
    baked = {(key, value) for _, key, value in image.build.assignments}
    long_values = [value for _, value in baked if len(value) > 7]
    for command in (command for commands in image.commands.values() for command in commands):
        said = [w for w in (*command.words, command.stdin or "") if not any(v in w for v in long_values)]
        yield from _held(command, "", " ".join(said))
        if command.program == "chpasswd":
            for each in command.piped:
                yield from _held(command, "password", " ".join(each.arguments).partition(":")[2])
        pairs = [word.strip().removeprefix("export ").partition("=")[::2] for word in said if "=" in word]
        for key, value in {*command.env.items(), *pairs} - baked:
            if re.fullmatch(r"(--)?[\w-]+", key):
                yield from _held(command, key.strip("-").replace("-", "_"), value)


def find_credentials(subject: Subject) -> Iterator[Credential]:
    for image in subject.images:
        yield from _in_image(image)
    for service in subject.services:
        for key, value in variables(service.settings.get("environment")).items():
            yield from _held(subject.at_service(service, key), key, value)
    for section in ("environment", "agent", "verifier", "solution"):
        for key, value in variables(subject.setting(section, "env")).items():
            yield from _held(subject.at_setting(section, key), key, value)
    for path in (path for path in subject.files.paths if _ENV_FILE.fullmatch(name(path))):
        by_name = not re.search(r"example|sample|template|dist", name(path))
        for number, text in enumerate((subject.files.text(path) or "").split("\n"), 1):
            if found := _ENV_LINE.match(text):
                yield from _held(FileLine(path, number), found[1], "".join(found.groups("")[1:]), by_name)


def _kept_arguments(image: StaticImage) -> Iterator[tuple[Instruction, str, str]]:
    """Yield each ENV that leaves a secret build argument in the finished image, with its name and the argument's."""
    stages = {stage.line: stage for stage in image.build.stages}
    lineage, stage = set(), image.final if stages else None
    while stage:
        lineage.add(stage.line)
        stage = stage.parent
    arguments: set[str] = set()
    kept: dict[str, tuple[Instruction, list[str]]] = {}
    counts = False
    for step in image.instructions:
        if step.name == "FROM":
            counts = step.line in lineage
        elif counts and step.name == "ARG":
            arguments |= {word.partition("=")[0] for word in step.words}
        elif counts and step.name == "ENV" and (words := step.words):
            pairs = words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]
            for key, _, value in (pair.partition("=") for pair in pairs):
                kept[key] = step, [each for each in _EXPANDED.findall(value) if each in arguments]
    for key, (step, used) in kept.items():
        for each in used:
            if is_secret_name(key) or is_secret_name(each):
                yield step, key, each


@rule("SG004", "high", (8,), "A credential in a Dockerfile or an env file", repositories=True)
def _credentials(subject: Subject) -> Iterator[Hit]:
    """Fix: Revoke it. Pass secrets at run time, or to the build with `RUN --mount=type=secret`."""
    best: dict[tuple[FileLine, str], Credential] = {}
    for found in sorted(find_credentials(subject), key=lambda each: (not each.sure, not each.name)):
        best.setdefault((found.where, found.value), found)
    deleted = {origin.source for origin in subject.build_scripts.values()}
    deleted -= {origin.source for origin in subject.agent_files.values()}
    for found in best.values():
        if _ENV_FILE.fullmatch(name(found.where.path)) and not subject.is_set_up(found.where.path):
            said = f"{found.name} holds a credential, which may be made up for the task."
            yield Hit(found.where, said, "low")
            continue
        if found.where.path in deleted and not TOKEN.search(found.value):
            said = "This script holds a password, which may be made up for the task: the build deletes the script."
            yield Hit(found.where, said, "low")
            continue
        what = "a credential" if found.sure else "a password, if a simple one"
        yield Hit(found.where, f"{found.name or 'This line'} holds {what}.", None if found.sure else "medium")
    known = {(found.where, found.name) for found in best.values()}
    for image in filter(None, [subject.agent_image] if subject.is_task else subject.images):
        for step, key, argument in _kept_arguments(image):
            if (FileLine(step.path, step.line), key) not in known:
                reader = "the agent" if subject.is_task else "anyone with the image"
                said = f"{key} keeps the build argument {argument}, so {reader} can read a secret that the build is given."
                yield Hit(step, said, "medium")


def scrubbed(text: str, secrets: Iterable[str] = ()) -> str:
    """Messages quote names, paths and addresses, and any of these could hold a credential."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[redacted]") if len(secret) >= _SHORTEST else text
    return _ADDRESS_PARTS.sub("[redacted]", TOKEN.sub("[redacted]", text))
