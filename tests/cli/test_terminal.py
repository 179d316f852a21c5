import contextlib
import json
import os
import pty
import re
import subprocess
import sys

from markdown_it import MarkdownIt

from tests.support.project import SHOP

HOSTILE = "\x1b[2J\n::error::x ##[group] <img src=x> [a](b) ```"


def on_a_terminal(project, *argv, typed=b""):
    """Standard output, and what the terminal on the other two streams showed."""
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "ohx", *argv],
        cwd=project.root,
        env=project.environment() | {"TERM": "xterm"},
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        os.write(screen, typed)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        return process.stdout.read().decode(), shown.decode()


def test_a_long_run_shows_progress_on_a_terminal_and_keeps_it_out_of_the_json(shop):
    shop.replace("shop/prices.py", "def total", "def _total")
    slow = "import time\n\n\ndef total(*given):\n    time.sleep(1)\n    return _total(*given)\n"
    output, shown = on_a_terminal(shop.append("shop/prices.py", slow), "verify", "--json")
    assert json.loads(output)["tests"]["passed"] == 2
    assert "Running the locked tests" in shown and "1/2" in shown
    assert shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l"), "the cursor comes back"


def test_accept_asks_on_a_terminal(shop):
    assert "Nothing changed" in on_a_terminal(shop, "accept", typed=b"n\n")[1]
    assert "LOCKED" in on_a_terminal(shop, "accept", typed=b"y\n")[0]


def test_hostile_text_stays_text_in_every_output(make_project):
    tests = f"""
        import pytest
        from shop import prices

        @pytest.mark.parametrize("expected", [10, 99], ids=[{HOSTILE!r}, {HOSTILE + "!"!r}])
        def test_it(expected):
            assert prices.discount(10) == expected, {HOSTILE!r}
        """
    raw_ids = "[pytest]\ndisable_test_id_escaping_and_forfeit_all_rights_to_community_support = true\n"
    path = "tests/\x1b[2J\n ##[group] <img src=x>/test_odd.py"
    project = make_project(SHOP | {path: tests, "pytest.ini": raw_ids})
    project.git("config", "user.name", HOSTILE)
    said = [project.ohx("init", "--lock-tests")]
    project.replace("shop/prices.py", "return 10 if", f"raise ValueError({HOSTILE!r}) if")
    said += [project.ohx(*argv) for argv in (["verify"], ["report"], ["report", "--format", "json"])]
    pages = [project.ohx("report", "--format", "markdown")]
    project.git("checkout", ".")
    said += [project.write({path: None}).ohx("accept", "--yes")]
    said += [project.ohx(*argv) for argv in (["log"], ["log", "--json"], ["status"], ["verify", HOSTILE])]
    pages.append(project.ohx("report", "--format", "markdown"))
    for done in (*said, *pages):
        text = done.stdout + done.stderr
        assert "img src" in text, done
        assert text.replace("\n", "").isprintable() and not re.search(r"(?m)^\s*::|##\[", text), done
    for page in pages:
        assert not re.search("<(img|a) ", MarkdownIt("commonmark").render(page.stdout))
