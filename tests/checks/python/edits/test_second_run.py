"""The locked tests run a second time, to show which of their values vary."""

from ohx.core.progress import no_progress
from ohx.core.results import Session
from ohx.gate.context import Context, Target
from ohx.gate.options import Options
from ohx.gate.verify import verify
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.observations import Observations

TEST = "import lib\n\ndef test_it():\n    assert lib.double(5) == 10\n    assert lib.double({0}) == {1}\n"


def test_a_second_run_with_no_results_forgives_no_lost_check(make_project, monkeypatch):
    project = make_project({"lib.py": "def double(n):\n    return n * 2\n", "test_lib.py": TEST.format(3, 6)})
    project.lock()
    project.write({"test_lib.py": TEST.format(5, 10)})
    run = Experiments.locked

    def cut_short(self, invocations, instruments=None):
        if invocations[0].examined:
            return Probed([Session((), ())], [Observations()])
        return run(self, invocations, instruments)

    monkeypatch.setattr(Experiments, "locked", cut_short)
    monkeypatch.setenv("OHX_HOME", str(project.home))
    report = verify(Context(project.root), Target(), Options(), no_progress)
    assert report.verdict == "BLOCKED"
