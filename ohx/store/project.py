"""One project's chain of records on disk."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from ohx.core.errors import StoreDamaged
from ohx.store import disk, identity, keyring
from ohx.store.blobs import make_durable
from ohx.store.home import Home
from ohx.trust.chain import HEAD_ROLE, RECOVER, Head, check_chain, next_place, seal_head
from ohx.trust.keys import Signer
from ohx.trust.record import SIGNED_BY, Record, parse_unverified, seal_record

_CHAIN = "chain"
_HEAD = "head.json"
_RECORD_NAME = re.compile(r"[0-9]{8}\.json")


class Project:
    def __init__(self, home: Home, folder: Path) -> None:
        with disk.refusing_errors(home.path):
            found = identity.read(folder)
        self.id = found.id
        self.prefix = found.prefix
        self.name = found.name
        self.anchors = found.anchors
        self.folder = folder
        self._home = home
        self._chain = folder / _CHAIN

    def records(self, *, every_signature: bool = False) -> tuple[Record, ...]:
        """The whole chain, checked, oldest first; or Untrusted."""
        # No lock is needed: a writer makes its key, then its record, then the head, and this
        # reads them in the opposite order.
        with disk.refusing_errors(self._home.path):
            identity.check(self.folder)
            head = disk.read(self._chain / _HEAD)
            if head is None:
                raise StoreDamaged("head-missing", "The head of the project's chain is missing.", RECOVER)
            envelopes = self._envelopes()
        keys = keyring.public_keys(self._home)
        return check_chain(self.id, head, envelopes, keys, every_signature=every_signature)

    def append(
        self,
        kind: str,
        subject: Mapping[str, str],
        body: Mapping[str, Any],
        *,
        blobs: Iterable[str] = (),
        actor: str,
        check: Callable[[tuple[Record, ...]], None] | None = None,
        signer: Signer | None = None,
    ) -> Record:
        """Adds a whole record or none. `check` runs under the project's lock, so it must not write to it.

        `signer` is an owner's SSH key, in place of the store's.
        """
        home = self._home
        listed = sorted(set(blobs))
        with home.writing():
            make_durable(home, listed)
        with self._locked():
            records = self.records()
            if check is not None:
                check(records)
            raw = seal_record(
                kind,
                subject,
                body,
                blobs=listed,
                actor=actor,
                time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
                place=next_place(self.id, records),
                signer=signer or keyring.signer(home, SIGNED_BY[kind]),
            )
            record, _ = parse_unverified(raw)
            head = seal_head(Head(self.id, record.sequence, record.id), keyring.signer(home, HEAD_ROLE))
            files = {self._chain / _record_name(record.sequence): raw, self._chain / _HEAD: head}
            with home.writing():
                home.upgrade()
                disk.write_whole(files, home.scratch)
        return record

    def envelope(self, record: Record) -> bytes:
        """The file of a record that `records` returned."""
        with disk.refusing_errors(self._home.path):
            raw = disk.read(self._chain / _record_name(record.sequence)) or b""
        if hashlib.sha256(raw).hexdigest() != record.id:
            raise StoreDamaged(
                "record-damaged", f"Record {record.sequence} changed while it was read.", RECOVER
            )
        return raw

    def add_anchor(self, commit: str) -> None:
        if commit in self.anchors:
            return
        with self._home.writing(), self._locked():
            current = identity.read(self.folder)
            anchors = tuple(dict.fromkeys((*current.anchors, commit)))
            identity.write(self.folder, msgspec.structs.replace(current, anchors=anchors), self._home.scratch)
        self.anchors = anchors

    def set_aside(self) -> Path:
        """Moves the chain out of the way, deleting nothing, and starts an empty one."""
        home = self._home
        with home.writing(), self._locked():
            stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
            destination = disk.make_folder(self.folder / "set-aside") / stamp
            if self._chain.is_dir():
                self._chain.rename(destination)
                disk.sync(destination.parent)
            elif self._chain.exists():
                self._chain.rename(disk.make_folder(destination) / _CHAIN)
            keyring.move_damaged_keys(home, disk.make_folder(destination))
            identity.write(self.folder, identity.read(self.folder), home.scratch)
            start_chain(home, self.folder, self.id)
        return destination

    def set_aside_chains(self) -> list[Path]:
        """Oldest first."""
        with disk.refusing_errors(self._home.path):
            return [path for path in disk.entries(self.folder / "set-aside") if path.is_dir()]

    def _locked(self) -> AbstractContextManager[None]:
        return disk.locked(self.folder / "lock")

    def _envelopes(self) -> list[bytes]:
        numbers = [int(name[:8]) for name in os.listdir(self._chain) if _RECORD_NAME.fullmatch(name)]
        envelopes = []
        for number in range(1, max(numbers, default=0) + 1):
            raw = disk.read(f"{self._chain}/{_record_name(number)}")
            if raw is None:
                cause = f"Record {number} of the project's chain is missing."
                raise StoreDamaged("record-missing", cause, RECOVER)
            envelopes.append(raw)
        return envelopes


def start_chain(home: Home, folder: Path, project_id: str) -> None:
    """Even an empty chain has a head, so a deleted chain never passes for a new one."""
    head = seal_head(Head(project_id, 0, None), keyring.signer(home, HEAD_ROLE))
    disk.write_whole({disk.make_folder(folder / _CHAIN) / _HEAD: head}, home.scratch)


def _record_name(sequence: int) -> str:
    return f"{sequence:08}.json"
