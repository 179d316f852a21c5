"""A job whose files are thrown away does not wait for the disk, and can tell no other difference."""

import os
from types import SimpleNamespace

import pytest

from ohx.sandbox.inside import flushes
from ohx.sandbox.inside.supervisor import PROCEED

FLUSHES = """
    import errno, sqlite3
    def outcome(descriptor):
        try:
            return os.fsync(descriptor) or os.fdatasync(descriptor) or "done"
        except OSError as error:
            return errno.errorcode[error.errno]
    with sqlite3.connect("kept.db") as database:
        database.execute("create table notes as select 'kept'")
    opened = [os.open("kept.db", os.O_RDWR), os.open(".", os.O_RDONLY), os.open(".", os.O_PATH)]
    others = [os.pipe()[0], os.open("/proc/self/stat", os.O_RDONLY), 900]
    print(*map(outcome, opened + others), *sqlite3.connect("kept.db").execute("select * from notes").fetchone())
"""


@pytest.mark.parametrize("ledger", [True, False])
def test_a_flush_has_the_outcome_that_the_kernel_gives(world, backend, ledger):
    said = world.says(backend, FLUSHES, durable=False, ledger=ledger)
    assert said == "done done EBADF EINVAL EINVAL EBADF kept"


def test_the_flush_of_an_open_file_never_reaches_the_kernel(tmp_path):
    def answer(descriptor):
        call = SimpleNamespace(thread=os.getpid(), integer=lambda index: descriptor)
        return flushes.handlers([bytes(tmp_path)])["fsync"](call)

    with open(tmp_path / "file", "w") as file, open(os.devnull) as device:
        assert (answer(file.fileno()), answer(device.fileno())) == (0, PROCEED)
