"""The sandbox has one user. What an agent that is not root could read and write is worked out from modes."""

import stat
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ohx.audit.layout import is_root
from ohx.audit.running import disk
from ohx.audit.running.machine import is_mappable
from ohx.core.paths import is_below


class Ownership(Struct, frozen=True):
    user: str
    path: str
    recursive: bool = True


def home_of(user: str) -> str:
    usual = "/root" if is_root(user) else f"/home/{user.replace('/', '')}"
    return usual if is_mappable(usual) else "/ohx/home/" + ("root" if is_root(user) else "agent")


class Rights(Struct, frozen=True):
    """What one user may do in one scratch root."""

    root: Path
    user: str
    owners: Sequence[Ownership]

    def may_read(self, place: Path) -> bool:
        needed = stat.S_IXOTH if disk.is_folder(place) else stat.S_IROTH
        return bool(disk.mode_of(place) & needed) or self._owns(place)

    def may_write(self, place: Path) -> bool:
        return (bool(disk.mode_of(place) & stat.S_IWOTH) and not place.is_symlink()) or self._owns(place)

    def take_over(self, worked_in: Path, folder: Path) -> None:
        """Bring into `folder` those of the changes in its copy that the user could have made."""
        for name in sorted({child.name for side in (worked_in, folder) for child in side.iterdir()}):
            new, old = worked_in / name, folder / name
            if disk.mode_of(old) and not self.may_read(old):
                continue
            if disk.is_folder(new) and disk.is_folder(old):
                self.take_over(new, old)
            elif self.may_write(folder) or (disk.is_file(new) and disk.is_file(old) and self.may_write(old)):
                disk.remove(old)
                if disk.mode_of(new):
                    disk.copy(new, old)

    def _owns(self, place: Path) -> bool:
        path = f"/{place.relative_to(self.root)}"
        for each in reversed(self.owners):
            if path == each.path or (each.recursive and is_below(path, each.path)):
                # Nothing here says which name a number has.
                return not is_root(each.user) and (
                    each.user == self.user or each.user.isdigit() != self.user.isdigit()
                )
        return is_below(path, home_of(self.user))
