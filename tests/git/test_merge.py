import pytest

from ohx.core.errors import SetupError
from ohx.git.repository import Repository
from tests.support.project import Project

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def forked(tmp_path):
    project = Project.create(tmp_path, {"a.txt": LINES}, None)
    project.git("branch", "change")
    base = project.replace("a.txt", "line 1\n", "base\n").commit()
    project.git("switch", "-q", "change")
    return project, base


def test_the_result_is_gits_and_nothing_is_written(forked):
    project, base = forked
    project.git("mv", "a.txt", "b.txt")
    head = project.replace("b.txt", "line 18\n", "head\n").commit()
    before, repository = project.git("count-objects"), Repository.open(project.root)
    merged = repository.merged(base, head)
    assert project.git("count-objects") == before
    assert repository.read(merged.files["b.txt"]).decode() == LINES.replace("line 1\n", "base\n").replace(
        "line 18", "head"
    )
    project.git("merge", "-q", "--no-edit", base)
    assert (merged.commit, merged.tree) == (None, project.git("rev-parse", "HEAD^{tree}"))


@pytest.mark.parametrize("driver", ["union", "mine"])
def test_no_driver_hides_a_conflict(forked, driver):
    project, base = forked
    project.git("config", "merge.mine.driver", "touch ran")
    head = (
        project.replace("a.txt", "line 1\n", "head\n").write({".gitattributes": f"* merge={driver}"}).commit()
    )
    with pytest.raises(SetupError, match=r"In conflict: a\.txt"):
        Repository.open(project.root).merged(base, head)
    assert not (project.root / "ran").exists()
    project.git("merge", "-q", "--no-edit", base)  # Git itself obeys the change's attributes.


def test_unrelated_histories_are_refused(forked):
    project, base = forked
    project.git("switch", "-q", "--orphan", "other")
    with pytest.raises(SetupError, match="share no history"):
        Repository.open(project.root).merged(base, project.write({"other": ""}).commit())
