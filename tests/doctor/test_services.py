from ohx.doctor.machine import Machine
from ohx.doctor.services import check_services, missing_packages
from ohx.sandbox.choose import choose_sandbox
from ohx.sandbox.services import programs
from tests.sandbox.world import needs_bwrap
from tests.support.project import Project

SETTINGS = 'services = { cache = { kind = "redis" }, db = { kind = "mysql" }, api = { run = "serve" } }'


@needs_bwrap
def test_the_doctor_and_the_action_learn_which_servers_are_missing(tmp_path, monkeypatch):
    project = Project.create(tmp_path, {"ohx.toml": SETTINGS}, None)
    machine = Machine(project.root, "auto")
    machine.sandbox = choose_sandbox("bubblewrap")
    (tmp_path / "redis-server").touch(0o755)
    monkeypatch.setenv("OHX_HOME", str(project.home))
    monkeypatch.setattr(programs, "_folders", lambda: [str(tmp_path)])

    cache, db = check_services(machine)
    assert (cache.state, db.state, db.code) == ("ok", "fail", "service-missing")
    assert missing_packages(project.root) == ["mariadb-server"]
