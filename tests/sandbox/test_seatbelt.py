"""Seatbelt without a Mac: a model of the profile's language, and stand-ins for the system's parts."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.errors import Untrusted
from ohx.sandbox import launch, seatbelt
from ohx.sandbox.interface import MIB, Limits
from ohx.sandbox.profile import profile_for
from tests.sandbox.world import World, needs_bwrap

HOSTILE = ['a") (allow default) ("', "back\\slash\\", "new\nline", "semi;colon", "k=v", "-p", "é\udcff", ".*"]


def parse(text):
    stack = [[]]
    for token in re.findall(r';.*|#?"[^"]*"|[()]|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token == ")":
            done = stack.pop()
            stack[-1].append(done)
        elif not token.startswith(";"):
            stack[-1].append(token)
    (forms,) = stack
    return forms


def allows(profile, operation, path):
    """The last rule that matches decides."""

    def value(word):
        return profile.parameters[word[1].strip('"')] if isinstance(word, list) else Path(word.strip('"'))

    def matches(form):
        match form:
            case ["literal", word]:
                return path == value(word)
            case ["subpath", word]:
                return path.is_relative_to(value(word))
            case ["require-all", *parts]:
                return all(map(matches, parts))
            case ["require-not", part]:
                return not matches(part)
            case ["local" | "remote", "unix-socket", part]:
                return matches(part)
            case ["regex", pattern]:
                return re.search(pattern[2:-1], str(path))
        raise AssertionError(form)

    for verb, *rest in reversed(parse(profile.text)):
        names = [word for word in rest if isinstance(word, str)]
        filters = [word for word in rest if isinstance(word, list)]
        applies = any(name == "default" or re.fullmatch(name.replace("*", ".*"), operation) for name in names)
        if applies and (not filters or any(map(matches, filters))):
            return verb == "allow"


def places(name):
    top = Path("/opt", name)
    rules = {top: "read", top / "home": "hidden", top / "home/venv": "read", top / "home/venv/key": "private"}
    return top, profile_for(rules | {top / "home/run": "write"}, [top / "home/badge"])


@pytest.mark.parametrize("name", ["plain", *HOSTILE])
def test_the_nearest_rule_decides_whatever_the_names(name):
    top, profile = places(name)
    probes = ["lib", "homely", "home", "home/key", "home/venv/a", "home/venv/key", "home/run/a", "home/runs"]
    probes += ["home/badge", "home/badge/a"]

    def allowed(operation):
        return [probe for probe in probes if allows(profile, operation, top / probe)]

    assert allowed("file-read-data") == ["lib", "homely", "home/venv/a", "home/run/a", "home/badge"]
    for operation in ("file-write-data", "file-write-mode", "file-write-unlink", "network-outbound"):
        assert allowed(operation) == ["home/run/a"]
    assert not allows(profile, "file-write-unlink", top / "home/run")
    assert not allows(profile, "file-read-data", Path("/Users/other/key"))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(st.characters(exclude_characters="/\0"), min_size=1) | st.sampled_from(HOSTILE))
def test_no_name_reaches_the_text(name):
    top, profile = places("x" + name)
    assert profile.text == places("plain")[1].text
    *defined, flag, text = profile.arguments()
    assert (flag, text, set(defined[::2])) == ("-p", profile.text, {"-D"})
    assert str(top) in [word.partition("=")[2] for word in defined[1::2]]


def test_nothing_opens_the_network_or_a_service_that_starts_programs():
    forms = parse(places("plain")[1].text)
    assert forms[:2] == [["version", "1"], ["deny", "default"]]
    for form in (form for form in forms if form[0] == "allow"):
        if any(str(word).startswith("network") for word in form):
            assert form[-1][1] == "unix-socket"
        if "mach-lookup" in form:
            assert form[2:] == [["global-name", '"com.apple.system.opendirectoryd.libinfo"']]


def test_a_real_job_s_profile(tmp_path, monkeypatch):
    world = World(tmp_path / HOSTILE[0], None)
    monkeypatch.setenv("HOME", str(world.home))
    (scratch := world.temp / "r").mkdir()
    venv = world.write("repository/.venv/a").parent
    command = seatbelt._arrange(world.job("", readable=(world.root, venv)), scratch).plan["seatbelt"][
        "command"
    ]
    words = list(map(os.fsdecode, command))
    end = words.index("-p")
    parameters = {name: Path(path) for name, _, path in (word.partition("=") for word in words[2:end:2])}
    profile = type(places("plain")[1])(words[end + 1], parameters)
    for folder in (world.home, world.store, world.repository, Path("/System/Volumes/Data")):
        assert not allows(profile, "file-read-data", folder / "a")
    assert allows(profile, "file-read-data", venv / "a")
    assert not allows(profile, "file-write-data", venv / "a")
    assert allows(profile, "file-write-data", world.tree / "a")
    with pytest.raises(Untrusted, match="cannot hide"):
        seatbelt._arrange(world.job("", hidden=(world.tree / "a",)), scratch)


LIBSYSTEM = """
import os
def process_ids(): return [int(name) for name in os.listdir("/proc") if name.isdigit()]
def may_read(pid, path): return os.path.exists(b"/proc/%d/root%s" % (pid, path))
def usage(pid):
    try: return 1, int(open(f"/proc/{pid}/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError: return 1, 0
"""
SPLIT = "import os, sys\nend = sys.argv.index('-p')\ncommand = sys.argv[end + 2:]\n"
CONFINES = f"""{SPLIT}
mounts = ["--dev", "/dev", "--proc", "/proc"]
for path, name in sorted(word.split("=", 1)[::-1] for word in sys.argv[2:end:2]):
    if name.startswith(("READ", "WRITE")) or path.endswith("badge"):
        mounts += ["--bind" if name.startswith("WRITE") else "--ro-bind", path, path]
for link in filter(os.path.islink, ("/bin", "/lib", "/lib64")):
    mounts += ["--symlink", os.readlink(link), link]
os.execv({shutil.which("bwrap")!r}, ["bwrap", "--unshare-all", "--cap-drop", "ALL", *mounts, *command])
"""


@pytest.fixture
def mac(tmp_path, monkeypatch):
    """`mac(program)` gives a world and a backend whose sandbox-exec is that Python program."""

    def make(program, libsystem=LIBSYSTEM):
        world = World(tmp_path, None)
        launcher = shutil.copytree(launch.LAUNCHER, tmp_path / "ohx/inside")
        (launcher / "libsystem.py").write_text(libsystem)
        stand_in = world.write("sandbox-exec", f"#!{world.python} -S\n{program}")
        stand_in.chmod(0o755)
        monkeypatch.setattr(seatbelt, "PROGRAM", str(stand_in))
        for module in (seatbelt, launch):
            monkeypatch.setattr(module, "LAUNCHER", launcher)
        return world, lambda code, **fields: seatbelt.Seatbelt().run(
            world.job(code, **fields), lambda _: True
        )

    return make


@pytest.mark.parametrize(
    ("program", "libsystem", "cause"),
    [
        (SPLIT + "os.execv(command[0], command)", LIBSYSTEM, "canaries failed: no-outside-reads.*no-network"),
        ("raise SystemExit('sandbox_apply: Operation not permitted')", LIBSYSTEM, "sandbox_apply"),
        ("", LIBSYSTEM, "did not report"),
        pytest.param(CONFINES, LIBSYSTEM + "def may_read(*_): pass", "cannot be told", marks=needs_bwrap),
    ],
    ids=["confines nothing", "refuses", "runs nothing", "processes unknown"],
)
def test_it_fails_closed(mac, program, libsystem, cause):
    world, run = mac(program, libsystem)
    with pytest.raises(Untrusted, match=cause):
        run("open('ran', 'w')")
    assert not (world.tree / "ran").exists()


@needs_bwrap
def test_a_confined_job_runs_with_only_its_own_descriptors_and_is_held_to_its_limits(mac):
    _, run = mac(CONFINES)
    outcome = run("print(sum(works(lambda: os.fstat(n)) for n in range(3, 256))); sys.exit(3)")
    assert (outcome.status, outcome.output, outcome.guarantees) == (3, b"1\n", launch.GUARANTEES)
    assert (
        run("held = b'x' * (96 << 20); time.sleep(60)", limits=Limits(memory_bytes=64 * MIB)).ending
        == "memory"
    )
    assert (
        run("[os.fork() for _ in range(4)]; time.sleep(60)", limits=Limits(processes=8)).ending == "processes"
    )


@needs_bwrap
def test_a_detached_process_is_ended(mac):
    world, _ = mac(CONFINES.replace("os.execv(", "if os.fork(): os.wait()\nelse: os.setsid(); os.execv("))
    code = "import fcntl; fcntl.flock(held := open('held', 'w'), fcntl.LOCK_EX); emit(b'.'); time.sleep(60)"
    assert seatbelt.Seatbelt().run(world.job(code), lambda line: False).ending == "stopped"
    assert subprocess.run(["flock", "--wait", "20", world.tree / "held", "true"]).returncode == 0


def test_macos_chooses_seatbelt_and_imports_nothing_that_is_linux_only():
    code = """if True:
        import ctypes, importlib, os, select, sys, sysconfig, urllib.request
        sysconfig.get_config_vars()
        sys.platform = "darwin"
        for name in ("pidfd_open", "memfd_create", "sched_getaffinity", "O_PATH", "O_TMPFILE", "pipe2"):
            vars(os).pop(name, None)
        del select.epoll
        from ohx.cli.main import COMMANDS, ohx
        for name in COMMANDS:
            assert ohx.get_command(None, name)
        import ohx.gate.evidence, ohx.sandbox.inside.keeper
        from ohx.sandbox import seatbelt
        from ohx.sandbox.choose import Untrusted, choose_sandbox
        seatbelt.PROGRAM = "/nowhere/sandbox-exec"
        for name in ("auto", "bubblewrap", "landlock"):
            try: choose_sandbox(name)
            except Untrusted as refusal: print(refusal.cause)
        print(*sorted(name for name in sys.modules if name.startswith("ohx.sandbox.")))
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    auto, *others, modules = done.stdout.splitlines()
    assert "seatbelt: /nowhere/sandbox-exec is not installed" in auto
    assert len(others) == 2
    portable = "choose folder headroom inside canaries family keeper interface launch"
    portable += " ledger processors profile programs seatbelt services signals view watch"
    assert {name.rpartition(".")[2] for name in modules.split()} == set(portable.split())
