"""OpenSSH's allowed-signers file. A line that is not understood allows nobody."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

import msgspec

from ohx.trust.sshsig import SshKey

PATH = ".ohx/allowed_signers"

_WORD = re.compile(r'(?:"[^"]*"|[^\s"])+')
_OPTIONS = re.compile(r'(?:(?:namespaces|valid-after|valid-before)="[^"]*"(?:,(?!$)|$))*', re.IGNORECASE)
_TIME = re.compile(r"([0-9]{8}(?:[0-9]{4}(?:[0-9]{2})?)?)(Z?)", re.IGNORECASE)


class Allowed(msgspec.Struct, frozen=True):
    principals: str
    key: SshKey
    namespaces: str = "*"
    after: datetime | None = None
    before: datetime | None = None

    def covers(self, namespace: str) -> bool:
        patterns = self.namespaces.replace("[", "[[]").split(",")
        hits = [pattern for pattern in patterns if fnmatchcase(namespace, pattern.removeprefix("!"))]
        return bool(hits) and not any(hit.startswith("!") for hit in hits)

    def holds_at(self, time: datetime) -> bool:
        return (self.after or time) <= time <= (self.before or time)


def parse(text: str) -> list[Allowed]:
    return [entry for line in text.split("\n") if (entry := _entry(line.strip()))]


def public_key(text: str) -> SshKey | None:
    """The key of a `.pub` file."""
    words = text.split()
    return SshKey.parse(*words[:2]) if len(words) > 1 else None


def principal(entries: Sequence[Allowed], key: SshKey | None, namespace: str, time: datetime) -> str | None:
    """Whose key it is, if it may sign this at that time."""
    allowed = (e for e in entries if e.key == key and e.covers(namespace) and e.holds_at(time))
    return next((entry.principals for entry in allowed), None)


def line_for(user: str, key: SshKey, namespaces: Sequence[str]) -> str:
    """`user` is as git has it: a name, then perhaps an address."""
    name = re.sub(r"[^\w@.+-]+", "-", user.rpartition("<")[2]).strip("-") or "owner"
    return f'{name} namespaces="{",".join(namespaces)}" {key.text}'


def _entry(line: str) -> Allowed | None:
    words = _WORD.findall(line)
    if line.startswith("#") or len(words) < 3 or line.split()[:1] != words[0].split()[:1]:
        return None
    name = words[0].strip('"')
    if key := SshKey.parse(words[1], words[2]):
        return Allowed(name, key) if name else None
    key = SshKey.parse(words[2], words[3]) if len(words) > 3 else None
    if key is None or not name or not _OPTIONS.fullmatch(words[1]):
        return None
    pairs = re.findall(r'([\w-]+)="([^"]*)"', words[1])
    options = {option.lower(): value for option, value in pairs}
    try:
        after, before = _time(options.get("valid-after")), _time(options.get("valid-before"))
    except (ValueError, OverflowError):
        return None
    repeated = len(options) != len(pairs)
    return None if repeated else Allowed(name, key, options.get("namespaces", "*"), after, before)


def _time(text: str | None) -> datetime | None:
    if text is None:
        return None
    if not (match := _TIME.fullmatch(text)):
        raise ValueError(text)
    time = datetime.strptime(match[1].ljust(14, "0"), "%Y%m%d%H%M%S")
    return time.replace(tzinfo=UTC) if match[2] else time.astimezone()
