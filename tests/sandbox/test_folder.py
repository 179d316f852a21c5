import os

import pytest

from ohx.sandbox.folder import run_folder
from tests.sandbox.world import Refused


def test_a_folder_is_removed_whatever_was_left_in_it(world):
    kept = world.write("home/kept")

    def litter():
        with run_folder() as folder:
            mode = folder.parent.stat().st_mode & 0o777
            os.chdir(folder)
            os.symlink(kept.parent, "0")
            os.mkfifo("pipe")
            for _ in range(1500):
                os.mkdir("deep")
                os.chdir("deep")
                os.chmod("..", 0)
        return mode

    assert world.call(litter) == 0o700
    assert not os.listdir(world.temp)
    assert kept.exists()


def test_only_abandoned_folders_are_swept(world):
    abandoned, unrelated = world.write("t/ohx-run-abcdefgh/r/x"), world.write("t/ohx-notes/x")
    kept = world.write("home/kept")
    (world.temp / "ohx-run-12345678").symlink_to(world.home)

    def nest():
        with run_folder() as first, run_folder():
            return first.exists()

    assert world.call(nest)
    assert not abandoned.parent.parent.exists()
    assert unrelated.exists() and kept.exists()


def test_no_temporary_folder_is_a_refusal(world):
    world.temp.rmdir()
    with pytest.raises(Refused, match="TMPDIR"):
        world.call(lambda: run_folder().__enter__())
