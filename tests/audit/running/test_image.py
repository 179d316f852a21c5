import sys

import pytest

from ohx.audit.running import disk, rewards, toolkit
from ohx.audit.running.image import ImageBuilder
from ohx.audit.running.machine import TaskMachine, is_mappable
from ohx.audit.running.stubs import deliverable, rewritten
from ohx.formats.python import parse
from ohx.sandbox.view import INTERPRETER
from tests.support.harbor import make_task

DOCKERFILE = """
    ARG NAME=first
    FROM debian AS tools
    ARG NAME
    RUN mkdir /out && echo $NAME > /out/made && tar -cf /out/all.tar -C /out made
    FROM debian
    ENV PLACE=/srv/site \\
        # a comment inside
        WORDS="a b"
    WORKDIR ${PLACE}
    WORKDIR inner
    COPY --from=tools /out/made .
    COPY ["data", "copied"]
    COPY *.cfg /start.cfg
    COPY <<EOF note
    $WORDS
    EOF
    RUN <<EOF
    echo "$WORDS" > ran
    EOF
    COPY a.cfg /etc/a.cfg
    ADD https://example.invalid/x .
    """


def test_a_dockerfile_is_laid_out(tmp_path, sandbox):
    files = {
        "Dockerfile": DOCKERFILE,
        ".dockerignore": "**/*.key",
        "data/x": "x",
        "data/y.key": "",
        "a.cfg": "a",
    }
    task = make_task(tmp_path / "task", files).root
    machine = TaskMachine(sandbox, toolkit.make_kit(tmp_path / "kit"), task)
    image = ImageBuilder(machine, tmp_path / "image", "", []).build()
    assert image.stage.workdir == "/srv/site/inner"
    laid = {
        path.removeprefix(image.stage.workdir): disk.read(image.root, path)
        for path in disk.files_in(image.root, "/srv")
    }
    assert laid == {"/made": b"first\n", "/copied/x": b"x", "/note": b"a b\n", "/ran": b"a b\n"}
    assert machine.run(image.root, ["cat", "/start.cfg"], "/", {}, 60).output == b"a"
    assert [gap.partition(" ")[0] for gap in image.gaps] == ["Dockerfile:20", "Dockerfile:21"]


def test_nothing_that_the_launcher_loads_can_be_mapped():
    loaded = [INTERPRETER, INTERPRETER.parent.parent / "pyvenv.cfg", *INTERPRETER.parents, sys.base_prefix]
    assert not any(
        is_mappable(str(path)) for path in [*loaded, "/etc/ld.so.preload", "/lib64", "/usr/local/lib"]
    )
    assert all(map(is_mappable, ["/app", "/usr/src/app", "/etcetera"]))


@pytest.mark.parametrize(
    ("as_json", "as_text", "passed"),
    [
        (None, "1\n", True),
        (None, "0.99", False),
        (None, "inf", False),
        (None, None, False),
        ('{"reward": 0}', "1", False),
        ('{"reward": 1, "errors": 0}', "0", True),
        ('{"a": 1, "b": 0}', "1", False),
        ("{}", "1", False),
        ("[1", "1", False),
    ],
)
def test_rewards(tmp_path, as_json, as_text, passed):
    for path, text in zip(rewards.FILES, (as_json, as_text), strict=True):
        if text is not None:
            disk.write(tmp_path, path, text.encode())
    assert rewards.is_pass(rewards.from_files(tmp_path)) == passed


def test_stubs_keep_the_names_and_none_of_the_work():
    before = b"def kept():\n    return 1\ndef mended():\n    return 2\n"
    after = (
        before.replace(b"2", b"77")
        + b"RATE = 77\nclass A:\n    @staticmethod\n    def f(x=77):\n        return 77\n"
    )
    text, names = rewritten(deliverable("a.py", before, after), "return ARGUMENTS", "", None), {}
    exec(text, names)
    assert "77" not in text
    assert (names["kept"](), names["mended"](), names["A"].f(5)) == (1, (), (5,))


@pytest.mark.parametrize(
    "before",
    [
        b"class A: size = 1\n",
        b'"""Doc."""\nfrom __future__ import annotations\n@(lambda c: c)\nclass A:\n\tsize = 1  # one\n',
        b"class A:\n  size = 1\n  def f(self, x):\n    @(lambda g: g)\n    def g(): yield\n    yield g\n",
        "# coding: latin-1\r\nclass A:\r\n size = len('é')\r\n def f(self, x): 'Doc'; return\r\n".encode(
            "latin-1"
        ),
    ],
)
def test_stubs_are_written_into_any_layout(before):
    after = b"class A:\n    def f(self, x):\n        return 77\n"
    text, names = rewritten(deliverable("a.py", before, after), "return ARGUMENTS", "first = 1", None), {}
    exec(text.encode(), names)
    assert (names["A"].size, names["A"]().f(5), names["first"]) == (1, (5,), 1)


def test_stubs_leave_newer_syntax_as_it_is_written():
    before = (
        b'type Money = int\ndef kept[T](a: T):\n    return f"{a["b"]}"\ndef mended[T](a: T):\n    return 2\n'
    )
    text = rewritten(deliverable("a.py", before, before.replace(b"2", b"77")), "return None", "", None)
    assert before.decode().removesuffix("return 2\n") in text and "return 2" not in text
    assert parse(text.encode())
