"""Runs ohx's real command line in forks of one process that has imported it, which saves each command a third of a second.

Anything that depends on how the interpreter starts gets a process of its own: see `Project.ohx`.
"""

import functools
import importlib
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import traceback

_PRELOADED = "pygit2 tomlkit yaml ohx.gate.evidence ohx.gate.labs ohx.checks.python.edits.comparison ohx.sandbox.bubblewrap"
_PRELOADED += " tomli ohx.checks.python.fitted.search ohx.gate.lock ohx.gate.matrix ohx.output.json"
_turn = threading.Lock()


@functools.cache
def _server():
    ours, theirs = socket.socketpair()
    with theirs:
        variables = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=variables, cwd="/")
    return ours, process


def run(argv, cwd, variables, stdin):
    """None if the server is busy with another thread's command."""
    if not _turn.acquire(blocking=False):
        return None
    try:
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
        ):
            given.write(stdin.encode(errors="surrogateescape"))
            given.seek(0)
            channel = _server()[0]
            socket.send_fds(channel, [b"."], [given.fileno(), out.fileno(), err.fileno()])
            channel.sendall(json.dumps([argv, str(cwd), variables]).encode() + b"\n")
            status = int(channel.recv(16))
            out.seek(0), err.seek(0)
            said = (
                io.TextIOWrapper(io.BytesIO(file.read()), errors="surrogateescape").read()
                for file in (out, err)
            )
            return subprocess.CompletedProcess(argv, status, *said)
    finally:
        _turn.release()


def _serve():
    from ohx.cli.main import COMMANDS, main
    from ohx.lab import retry

    for name in (*_PRELOADED.split(), *("ohx.cli." + command.replace("-", "_") for command in COMMANDS)):
        importlib.import_module(name)
    retry.MOST_ROUNDS = retry.FEWEST_ROUNDS  # Twenty rounds show these tests no more than eight do.
    channel = socket.socket(fileno=os.dup(0))
    while streams := socket.recv_fds(channel, 1, 3)[1]:
        request = b""
        while not request.endswith(b"\n"):
            request += channel.recv(1 << 20)
        if (child := os.fork()) == 0:
            channel.close()
            _become(main, streams, *json.loads(request))
        for stream in streams:
            os.close(stream)
        channel.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _become(main, streams, argv, cwd, variables):
    status = 1
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        sys.stdin, sys.stdout, sys.stderr = (open(n, mode, closefd=False) for n, mode in enumerate("rww"))  # noqa: SIM115
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(variables)
        sys.argv[1:], tempfile.tempdir = argv, None
        main()
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush(), sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    _serve()
