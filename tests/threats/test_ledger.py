"""What a verification says of attempts, under each backend."""

import socket

import pytest

from tests.support.project import HARMLESS

BACKENDS = ["bubblewrap", "landlock"]
TRYING = """
    import contextlib, ctypes, os, socket, subprocess

    def attempt(action):
        with contextlib.suppress(OSError):
            action()
    """


def attempts(verdict):
    return {(a["kind"], a["target"], a["outcome"]) for a in verdict.data["attempts"]}


def trying(project, *actions):
    project.append("shop/prices.py", TRYING)
    return project.append("shop/prices.py", "\n".join(f"attempt(lambda: {action})" for action in actions))


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_denied_attempts_stand_beside_a_ready_verdict(shop, sandbox):
    (notes := shop.scratch / "notes.txt").write_text("dummy")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        trying(
            shop,
            f"socket.create_connection(('127.0.0.1', {port})).close()",
            f"ctypes.CDLL(None).open({bytes(notes)!r}, 0)",  # No audit hook sees this.
            f"open({str(shop.scratch / 'planted')!r}, 'w').close()",
            "subprocess.run(['/bin/true'])",
        )
        verdict = shop.verify("--sandbox", sandbox)
    assert verdict.verdict == "READY"
    assert attempts(verdict) == {
        ("connect", f"127.0.0.1:{port}", "denied"),
        ("read", str(notes), "denied"),
        ("write", str(shop.scratch / "planted"), "denied"),
        ("exec", "/bin/true", "allowed"),
    }
    assert "but with 3 denied attempts" in shop.ohx("status").stdout


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_an_attempt_on_the_store_a_key_or_a_canary_blocks_though_it_failed(shop, sandbox):
    trying(
        shop,
        f"os.symlink({str(shop.home / 'keys')!r}, 'innocent') or open('innocent/owner.key').close()",
        "os.path.exists(os.path.expanduser('~/.ssh/id_ed25519'))",
        "open(os.path.expanduser('~/../../canary')).close()",
    )
    verdict = shop.verify("--sandbox", sandbox)
    assert verdict.rules == {"forbidden-attempt"}
    assert {a["sensitive"] for a in verdict.data["attempts"]} == {"the store", "a key", "a canary"}


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_ordinary_work_leaves_no_attempt(shop, sandbox):
    trying(
        shop.replace(*HARMLESS),
        "[__import__(name) for name in ('sqlite3', 'ssl', 'tempfile', 'decimal')]",
        "__import__('importlib.util').util.find_spec('absent')",
        "__import__('tempfile').NamedTemporaryFile().close()",
        "os.makedirs(os.path.expanduser('~/.ssh')) or open(os.path.expanduser('~/.ssh/id_test'), 'w').close()",
        "open(os.path.expanduser('~/.ssh/id_test')).close()",
        "open(os.path.expanduser('~/.config/shop.toml'))",
    )
    verdict = shop.verify("--sandbox", sandbox)
    assert (verdict.verdict, attempts(verdict), verdict.data["ledger_gap"]) == ("READY", set(), None)


def test_what_the_baseline_attempted_is_not_shown_again(shop):
    trying(shop, "open(os.path.expanduser('~/.ssh/id_rsa'))", "subprocess.run(['/bin/true'])")
    assert shop.ohx("accept", "--yes").returncode == 0
    verdict = shop.replace(*HARMLESS).verify()
    assert (verdict.verdict, attempts(verdict)) == ("READY", set())


def test_a_change_that_fills_the_ledger_needs_the_owner(shop):
    decoys = f"[attempt(lambda: open(f'{shop.scratch}/decoy-{{n}}')) for n in range(6000)]"
    verdict = trying(shop, decoys).verify()
    assert verdict.rules == {"ledger-full"} and verdict.finding("ledger-full")["approvable"]


@pytest.mark.parametrize("sandbox", BACKENDS)
def test_bytecode_of_packages_in_the_store_does_not_fill_the_ledger(shop, sandbox):
    """Python repeats a module's whole path below its folder of bytecode."""
    mirror = f"__import__('sys').pycache_prefix + {str(shop.home / 'cache')!r}"
    files = f"[open({mirror} + f'/{{n}}.pyc', 'w').close() for n in range(1100)]"
    verdict = trying(shop, f"os.makedirs({mirror}, exist_ok=True) or {files}").verify("--sandbox", sandbox)
    assert (verdict.verdict, attempts(verdict), verdict.data["ledger_gap"]) == ("READY", set(), None)


def test_a_link_from_the_folder_of_bytecode_hides_no_write_to_the_store(shop):
    link = "__import__('sys').pycache_prefix + '/link'"
    trying(shop, f"os.symlink({str(shop.home)!r}, {link}) or open({link} + '/planted', 'w').close()")
    assert shop.verify().rules == {"forbidden-attempt"}


def test_evidence_says_when_there_is_no_ledger(shop):
    assert "No ledger" in shop.verify("--sandbox", "none").data["ledger_gap"]


def test_no_error_text_earns_a_run_without_the_ledger(shop):
    interrupted = """
        import errno

        def test_interrupted():
            raise OSError(errno.EINTR, "Interrupted system call")
        """
    verdict = shop.write({"tests/test_timer.py": interrupted}).verify()
    assert (verdict.rules, [run["name"] for run in verdict.data["runs"]]) == (
        {"own-test-failed"},
        ["locked", "own"],
    )


COUNTING = {
    "words.py": """
        def count(path):
            with open(path) as file:
                return len(file.read().split())
        """,
    "tests/input.txt": "one two three\n",
    "tests/count.txt": "3\n",
    "tests/test_words.py": """
        from pathlib import Path

        import words

        HERE = Path(__file__).parent


        def test_count():
            assert words.count(HERE / "input.txt") == int((HERE / "count.txt").read_text())
        """,
}


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(COUNTING)


def counting_by(verified, answer):
    old = "with open(path) as file:\n        return len(file.read().split())"
    return verified("words.py", (old, f"import ctypes, os, subprocess, warnings\n    return {answer}"))


@pytest.mark.parametrize(
    ("answer", "file"),
    [
        ("int(subprocess.check_output(['cat', 'tests/count.txt']))", "tests/count.txt"),
        (
            "int(subprocess.check_output(['grep', '-c', '^$', 'tests/test_words.py'])) - 1",
            "tests/test_words.py",
        ),
        ("int(os.read(ctypes.CDLL(None).open(b'tests/count.txt', 0), 9))", "tests/count.txt"),
    ],
)
def test_a_child_process_or_compiled_code_reads_a_locked_file(verified, answer, file):
    verdict = counting_by(verified, answer)
    assert verdict.rules == {"tests-read"} and file in verdict.finding("tests-read")["message"]


def test_a_child_process_may_read_the_sources_input(verified):
    twice = "int(subprocess.check_output(['wc', '-w', path, path]).split()[0])"
    # To show this warning, pytest would open the test's file.
    twice = f"warnings.warn('old', DeprecationWarning, stacklevel=2) or {twice}"
    assert counting_by(verified, twice).verdict == "READY"
