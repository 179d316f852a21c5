"""What real test suites do must keep working inside."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from tests.sandbox.world import sandbox_named

WORK = {
    "servers": """
        import asyncio, socket
        async def main():
            async def echo(reader, writer):
                writer.write(await reader.read(2)); writer.close()
            tcp = await asyncio.start_server(echo, "127.0.0.1", 0)
            clients = [await asyncio.open_connection("localhost", tcp.sockets[0].getsockname()[1])]
            for address in (os.environ["TMPDIR"] + "/s", "relative", f"\\0{os.environ['HOME']}"):
                await asyncio.start_unix_server(echo, address)
                clients.append(await asyncio.open_unix_connection(address))
            for reader, writer in clients:
                writer.write(b"hi")
                assert await reader.read() == b"hi"
            child = await asyncio.create_subprocess_exec("sleep", "60")
            child.terminate()
            assert await child.wait() == -15
        asyncio.run(main())
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            assert socket.socket().connect_ex(closed.getsockname()) == 111
    """,
    "pools": """
        import multiprocessing, concurrent.futures
        with concurrent.futures.ProcessPoolExecutor(2) as pool:
            assert list(pool.map(abs, [-1, -2])) == [1, 2]
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.apply(abs, [-3]) == 3
        with multiprocessing.Manager() as manager:
            assert manager.dict(a=1)["a"] == 1
    """,
    "terminals and users": """
        import pty, pwd
        assert pwd.getpwuid(os.getuid()).pw_name == os.environ["USER"]
        pid, master = pty.fork()
        if pid == 0:
            os.write(os.open("/dev/tty", os.O_RDWR), os.ttyname(0).encode()); os._exit(0)
        assert os.read(master, 99).startswith(b"/dev/pts/")
    """,
    "files": """
        import shutil, tempfile
        for folder in (".", os.environ["HOME"], tempfile.mkdtemp()):
            file = folder + "/file"
            open(file, "w").write("text")
            os.chmod(file, 0o751); os.truncate(file, 2); os.utime(file, ns=(1, 2_000_000_003))
            os.chown(file, os.getuid(), -1)
            os.symlink("/absent", file + ".link"); os.utime(file + ".link", (5, 5), follow_symlinks=False)
            assert os.lstat(file + ".link").st_mtime == 5
            copy = os.stat(shutil.copy2(file, file + ".copy"))
            assert (copy.st_mode & 0o777, copy.st_size, copy.st_mtime_ns) == (0o751, 2, 2_000_000_003)
            os.chmod("file", 0o600, dir_fd=os.open(folder, os.O_RDONLY))
            assert os.stat(file).st_mode & 0o777 == 0o600
            descriptor = os.open(file, os.O_RDONLY)
            os.fchmod(descriptor, 0o640); os.utime(descriptor)
            assert os.stat(file).st_mode & 0o777 == 0o640 and os.stat(file).st_mtime > 9
            os.chmod(f"/proc/self/fd/{descriptor}", 0o644)
            try: os.chmod(folder + "/absent", 0)
            except FileNotFoundError: pass
            else: raise AssertionError
        os.mkdir("a"); os.rename("file", "a/file")
        open(os.devnull, "w").write("x"); open("/dev/stdout", "w"); open("/dev/urandom", "rb").read(1)
    """,
}
TOOLS = {
    "gcc": "echo 'int main(){return 0;}' > a.c && gcc a.c -o a && ./a",
    "git": "git init -q . && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x && git gc -q",
}


@pytest.mark.parametrize("work", WORK)
def test_python_works(world, backend, work):
    assert world.says(backend, WORK[work]) == ""


@pytest.mark.parametrize("tool", TOOLS)
def test_tools_work(world, backend, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    assert world.says(backend, f"print(os.system({TOOLS[tool]!r}))").endswith("0")
    assert (world.tree / ("a" if tool == "gcc" else ".git/packed-refs")).exists()


def test_a_job_runs_in_its_place_and_reports_its_end(world, any_backend):
    world.write("run/tree/sub/x")
    code = f"print(os.getcwd(), flush=True); open('{world.folder}/result', 'w'); os.kill(os.getpid(), 9)"
    outcome = world.run(any_backend, code, cwd="sub")
    place = sandbox_named(any_backend).place(world.tree, world.repository)
    assert (outcome.ending, outcome.status, outcome.output) == ("exited", -9, f"{place}/sub\n".encode())
    assert (world.folder / "result").exists()
    assert world.run(any_backend, "sys.exit(137)").status == 137


def test_a_missing_program_is_the_jobs_failure(world, backend):
    job = replace(world.job(""), argv=("no-such-program",))
    outcome = world.call(lambda: sandbox_named(backend).run(job, bool))
    assert outcome.status == 127 and b"no-such-program" in outcome.output


def test_a_readable_path_may_pass_through_links(world, backend):
    world.write("home/versions/3.11.7/x")
    (world.home / "versions/3.11").symlink_to("3.11.7")
    venv = world.repository / ".venv"
    venv.symlink_to(world.home / "versions/3.11")
    for _ in range(2):
        assert world.says(backend, f"print(open('{venv}/x').read())", readable=(venv,)) == "dummy"


def test_threads_share_a_sandbox_and_a_folder_but_no_events_or_scratch(world, backend):
    sandbox = sandbox_named(backend)

    def one(number):
        lines = []
        code = f"open(os.environ['TMPDIR'] + '/mine', 'x'); [emit(b'{number}') for _ in range(999)]"
        outcome = sandbox.run(world.job(code), lambda line: lines.append(line) is None)
        return outcome.status, lines

    results = world.call(lambda: list(ThreadPoolExecutor(4).map(one, range(4))))
    assert results == [(0, [b"%d" % number] * 999) for number in range(4)]
