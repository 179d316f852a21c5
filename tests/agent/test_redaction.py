import shlex

import pytest

from ohx.agent.redaction import command_line

DUMMY = "dummy-value-77"


@pytest.mark.parametrize(
    "command",
    [
        f"curl -H 'Authorization: Bearer {DUMMY}' x",
        f"curl -H 'Authorization: ApiKey {DUMMY}' x",
        f"curl -H 'Cookie: theme=dark; session={DUMMY}' x",
        f"curl -H 'X-Api-Key: {DUMMY}' x",
        f"curl -u me:{DUMMY} x",
        f"curl 'http://example.invalid/?a=1&access_token={DUMMY}'",
        f"""curl -d '{{"password": "{DUMMY}"}}' x""",
        f"git clone https://me:{DUMMY}@example.invalid/x",
        f"tool --password {DUMMY}",
        f"tool --api-key='two {DUMMY}'",
        f"env GH_TOKEN={DUMMY} tool",
        f"tool sk-A{DUMMY}{DUMMY}",
    ],
)
def test_a_credential_is_blanked_in_arguments_and_in_a_script(command):
    for words in (shlex.split(command), ["sh", "-c", f"{command}; echo after"]):
        shown = command_line(words, ())
        assert DUMMY not in shown and "[redacted]" in shown and command.split()[0] in shown
    assert "echo after" in shown


@pytest.mark.parametrize(
    "command",
    [
        "grep -rn password src",
        "pytest -k token tests/test_secret.py",
        "tool --max-tokens 100 --token-file x --password-stdin y",
        "git push -u origin main:main",
        "git show solved:a.py",
        "sh -c 'TOKEN=$OTHER tool'",
    ],
)
def test_an_ordinary_command_stays_whole(command):
    assert command_line(shlex.split(command), ()) == command


def test_a_script_that_begins_with_a_secret_keeps_its_commands():
    assert command_line(["bash", "-lc", f"TOKEN={DUMMY} make"], ()) == "bash -lc 'TOKEN=[redacted] make'"


def test_a_known_secret_is_blanked_before_quoting_respells_it():
    assert command_line(["echo", "it's-a-dummy"], ["it's-a-dummy"]) == "echo '[redacted]'"
