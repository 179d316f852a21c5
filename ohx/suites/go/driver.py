"""Runs inside the sandbox, with the standard library alone: starts `go test`, and passes its events on.

It adds events of its own, whose `Action` begins with `ohx-`. `events.py` has their shape.
"""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from typing import Any, BinaryIO

_DECLARED = re.compile(rb"func\s+((?:Test|Fuzz|Example)[^\s(]*)\s*\(")
_HEARTBEAT_SECONDS = 1
_FIRST_WITH_OVERLAYS = 25  # In older versions of Go 1, `go vet` may not see a file that an overlay adds.
_CODE = ("GoFiles", "CgoFiles", "InvalidGoFiles", "TestGoFiles", "XTestGoFiles")


def main(orders: dict[str, Any], events: BinaryIO) -> int:
    def send(action: str, **fields: object) -> None:
        events.write(json.dumps({"Action": f"ohx-{action}", **fields}).encode() + b"\n")
        events.flush()

    _switch_off_telemetry()
    os.environ.update(orders["variables"])
    top, selected = orders["top"], orders["folders"]
    wanted = ["./..."] if selected is None else [os.path.join(top, each) for each in selected]
    command = ["go", "list", "-e", "-json", "-buildvcs=false", *([] if orders["imports"] else ["-find"])]
    listing = subprocess.run([*command, *orders["build_flags"], *wanted], stdout=subprocess.PIPE, check=False)
    if listing.returncode:
        return listing.returncode
    packages = [each for each in _objects(listing.stdout.decode()) if "Dir" in each]
    if selected is not None:
        packages = [each for each in packages if _folder(each, top) in selected and each.keys() & _CODE]
    for package in packages:
        send("package", Package=package["ImportPath"], About=_about(package, top))
    flags = [*orders["build_flags"], *orders["flags"]]
    flags += _add_controls(packages, orders["control"], orders["scratch"])

    targets = ["./..."] if selected is None else [each["Dir"] for each in packages]
    stamps = {path: _stamp(os.path.join(top, path)) for path in orders["guarded"]}
    for _ in range(orders["rounds"]):
        status = _test([*flags, *targets], events) if packages else 0
        rewritten = [path for path, stamp in stamps.items() if _stamp(os.path.join(top, path)) != stamp]
        send("end", Status=status, Rewritten=rewritten)
    return 0


def _add_controls(packages: list[dict[str, Any]], control: dict[str, str], scratch: str) -> list[str]:
    """Returns flags for `go test`. An overlay keeps the files from tests that read their folder, as for licences."""
    has_overlays, overlay = _minor_version() >= _FIRST_WITH_OVERLAYS, {}
    for number, package in enumerate(each for each in packages if _test_files(each) and "Name" in each):
        path = os.path.join(package["Dir"], control["file"])
        if os.path.lexists(path):
            sys.exit(f"{path} has the name of ohx's control. Rename it.")
        overlay[path] = os.path.join(scratch, f"{number}_{control['file']}") if has_overlays else path
        with open(overlay[path], "x") as file:
            file.write(control["source"].replace(control["package"], package["Name"] + "_test", 1))
    if not has_overlays:
        return []
    with open(os.path.join(scratch, "overlay.json"), "x") as file:
        json.dump({"Replace": overlay}, file)
    return [f"-overlay={file.name}"]


def _minor_version() -> int:
    root = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("go") or "")))
    with contextlib.suppress(OSError), open(os.path.join(root, "VERSION")) as file:
        if found := re.match(r"go1\.(\d+)", file.read()):
            return int(found[1])
    return 0


def _test(arguments: list[str], events: BinaryIO) -> int:
    # A test could open a pipe again through /proc, and it cannot open a socket.
    ours, theirs = socket.socketpair()
    with theirs:
        go = subprocess.Popen(
            ["go", "test", "-json", "-count=1", *arguments], stdout=theirs.fileno(), stderr=theirs.fileno()
        )
    ours.settimeout(_HEARTBEAT_SECONDS)
    running, rest = set[bytes](), b""
    while True:
        try:
            chunk = ours.recv(1 << 16)
        except TimeoutError:
            # A compiler is silent for long, and only a silent test is hanging.
            if not running:
                events.write(b'{"Action":"ohx-building"}\n')
                events.flush()
            continue
        if not chunk:
            ours.close()
            return go.wait()
        whole, newline, rest = (rest + chunk).rpartition(b"\n")
        for action, package in re.findall(rb'"Action":"(\w+)","Package":"([^"]*)"(?:}|,"Elapsed")', whole):
            running.add(package) if action == b"start" else running.discard(package)
        events.write(whole + newline)
        events.flush()


def _about(package: dict[str, Any], top: str) -> dict[str, object]:
    folder, tests = _folder(package, top), {}
    for name in _test_files(package):
        with open(os.path.join(package["Dir"], name), "rb") as file:
            for number, line in enumerate(file, 1):
                if found := _DECLARED.match(line):
                    tests[found[1].decode(errors="replace")] = (os.path.join(folder, name), number)
    return {
        "folder": folder,
        "test_files": [os.path.join(folder, name) for name in _test_files(package)],
        "tests": tests,
        "imports": package.get("Imports", []),
        "test_imports": [*package.get("TestImports", []), *package.get("XTestImports", [])],
    }


def _test_files(package: dict[str, Any]) -> list[str]:
    return [*package.get("TestGoFiles", []), *package.get("XTestGoFiles", [])]


def _folder(package: dict[str, Any], top: str) -> str:
    folder: str = os.path.relpath(package["Dir"], top)
    return "" if folder == "." else folder


def _objects(text: str) -> list[dict[str, Any]]:
    """`go list` prints one after another, each with its braces in the first column."""
    objects: list[dict[str, Any]] = json.loads("[" + text.replace("\n}\n{", "\n},\n{") + "]")
    return objects


def _stamp(path: str) -> tuple[int, int] | None:
    """No process in the sandbox can set a file's change time back."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _switch_off_telemetry() -> None:
    """In a new home folder, `go` would start a reporting process at every run."""
    settings = "Library/Application Support" if sys.platform == "darwin" else ".config"
    folder = os.path.join(os.environ["HOME"], settings, "go", "telemetry")
    with contextlib.suppress(OSError):
        os.makedirs(folder)
        with open(os.path.join(folder, "mode"), "x") as file:
            file.write("off")


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as given, open(int(os.environ.pop("OHX_EVENTS_FD")), "wb") as pipe:
        sys.exit(main(json.load(given), pipe))
