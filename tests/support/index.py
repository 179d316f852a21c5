"""A package index on loopback, with wheels and source archives that the tests make."""

import base64
import functools
import hashlib
import io
import tarfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata

from tests.support.environments import PYTEST

# A backend that needs nothing. It packs the files that `FILES` names.
BACKEND = """
import pathlib, zipfile
def build_wheel(folder, *_):
    stem = f"{NAME}-{VERSION}"
    with zipfile.ZipFile(f"{folder}/{stem}-py3-none-any.whl", "w") as wheel:
        for path, inside in FILES().items():
            wheel.write(path, inside)
        wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\\nName: {NAME}\\nVersion: {VERSION}\\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{stem}.dist-info/entry_points.txt", POINTS)
        wheel.writestr(f"{stem}.dist-info/RECORD", "".join(f"{name},,\\n" for name in wheel.namelist()))
    return f"{stem}-py3-none-any.whl"
build_editable = build_wheel
"""
BUILD_SYSTEM = '[build-system]\nrequires = {requires}\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def backend(name, version, files, points="", first=""):
    """`files` and `first` are Python."""
    return f"{first}\nNAME, VERSION, POINTS = {name!r}, {version!r}, {points!r}\nFILES = lambda: {files}\n{BACKEND}"


def wheel(name, version, files, requires=(), points=""):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        **files,
        f"{info}/METADATA": "\n".join([*lines, *(f"Requires-Dist: {each}" for each in requires), ""]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        **({f"{info}/entry_points.txt": points} if points else {}),
    }
    files = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    digests = {
        p: base64.urlsafe_b64encode(hashlib.sha256(c).digest()).decode()[:43] for p, c in files.items()
    }
    rows = [f"{path},sha256={digests[path]},{len(content)}\n" for path, content in files.items()]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, content in {**files, f"{info}/RECORD": "".join([*rows, f"{info}/RECORD,,\n"])}.items():
            archive.writestr(zipfile.ZipInfo(path), content)
    return f"{info.removesuffix('.dist-info')}-py3-none-any.whl", packed.getvalue()


def source_archive(name, version, files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", packed.getvalue()


def installed_as_wheel(package, version=None, **changes):
    found = metadata.distribution(package)
    inside = (f for f in found.files if ".." not in f.parts and "__pycache__" not in f.parts)
    files = {str(f): f.locate().read_bytes() for f in inside if not f.parts[0].endswith(".dist-info")}
    requires = [line for line in found.requires or () if ";" not in line]
    return wheel(package, version or found.version, files | changes, requires)


class Index:
    """`asked` has the path of each request."""

    def __init__(self, folder):
        self.folder, self.asked, self.files = folder, [], {}
        asked = self.asked

        class Handler(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                asked.append(self.path)

        folder.mkdir(exist_ok=True)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        self.top = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.top}/simple"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, file, content):
        """Returns its address and its hash."""
        name = file.partition("-")[0].replace("_", "-")
        (self.folder / file).write_bytes(content)
        self.files[file] = f"{self.top}/{file}", hashlib.sha256(content).hexdigest()
        (page := self.folder / "simple" / name).mkdir(parents=True, exist_ok=True)
        with (page / "index.html").open("a") as listing:
            listing.write(f'<a href="../../{file}#sha256={self.files[file][1]}">{file}</a>\n')
        return self.files[file]

    def add_pytest(self):
        for package in PYTEST:
            self.add(*installed_as_wheel(package))
        return self
