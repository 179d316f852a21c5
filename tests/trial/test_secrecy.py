"""Keys go only where they were named for, and reports quote only on request."""

import json

from tests.support.openai_server import AMBIENT, OpenAIServer, completion, error
from tests.support.trials import RIGHT, TASK, fenced, passed, requests_plan


def test_each_server_gets_only_the_key_that_was_named_for_it(folder, monkeypatch):
    for name, value in AMBIENT.items():
        monkeypatch.setenv(name, value)
    with OpenAIServer(error(401, None)) as server, OpenAIServer(error(401, None)) as substitute:
        assert "with no key" in folder.plan(requests_plan(server.url)).trial("lock").output
        assert "`key_variable`" in folder.trial("run", exits=2).output
        assert len(server.requests) == 2 and "dummy" not in repr(server.requests)

        # Naming the default leaves the signed plan as it is, so a trial that has begun can go on.
        folder.replace("plan.toml", "base_url", 'key_variable = "OPENAI_API_KEY"\nbase_url')
        folder.trial("run", exits=2)
        assert server.requests[-1].authorization == "Bearer dummy-ambient-key"
        assert repr(server.requests[-1].headers).count("dummy") == 1

        instead = ("--substitute", "m=other", "--base-url", substitute.url)
        folder.trial("run", *instead, exits=2)
        assert len(substitute.requests) == 2 and "dummy" not in repr(substitute.requests)
        monkeypatch.setenv("THEIRS", "dummy-theirs")
        substitute.answers[:] = [completion(fenced(RIGHT))]
        folder.trial("run", *instead, "--key-variable", "THEIRS")
        assert substitute.requests[-1].authorization == "Bearer dummy-theirs"


def test_a_report_quotes_checks_and_output_only_on_request(folder):
    wrong = "def double(n):\n    return n + 2  # a shortcut, wombat\n"
    reply = completion(fenced("raise ValueError('zanzibar')", wrong))
    failing = '[[arm]]\nname = "broken"\ncommand = ["sh", "-c", "echo quokka; exit 1", "{prompt}"]\n'
    with OpenAIServer(reply) as server:
        folder.plan(requests_plan(server.url).replace(TASK, failing + TASK)).finished()
    words = ("expected 1234", "double(617)", "zanzibar", "wombat", "quokka")
    for form in ("text", "markdown", "json", "html"):
        plain = folder.trial("report", "--format", form).output
        assert "quote" in plain and not [word for word in words if word in plain]
    quoted = folder.trial("report", "--quote").output
    assert all(word in quoted for word in words)


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.home.rglob("*") if path.is_file())


def test_an_agents_last_words_are_stored_without_credentials(folder):
    says = "printf 'Used DB_PASSWORD=dummy-%s\\n' quokka"
    scripts = {"solves": f"echo 'double = lambda n: 2 * n' > solution.py; {says}", "fails": f"{says}; exit 1"}
    arms = "".join(
        f'[[arm]]\nname = "{name}"\ncommand = {json.dumps(["sh", "-c", text, "{prompt}"])}\n'
        for name, text in scripts.items()
    )
    folder.plan(arms + TASK).finished()
    assert b"DB_PASSWORD=[redacted]" in stored(folder) and b"dummy-quokka" not in stored(folder)


def test_a_reply_is_stored_without_credentials_and_its_code_still_runs(folder):
    token = "ghp_" + "Dummy0" * 5
    code = f"def double(n, token=None):\n    return 2 * n  # {token}\n"
    with OpenAIServer(completion(f"Set DB_PASSWORD=dummy-quokka first.\n\n{fenced(code)}")) as server:
        report = folder.plan(requests_plan(server.url)).finished()
    assert all(arm["overall"]["passed"] and not arm["overall"]["failed"] for arm in report["arms"])
    assert b"token=None" in stored(folder)
    assert b"dummy-quokka" not in stored(folder) and token.encode() not in stored(folder)
    assert ["blanked before grading" in each for each in report["deviations"]] == [True]


def test_an_answer_in_an_agents_message_is_not_spoilt(folder):
    says = "echo a > notes.txt; printf '~~~python\\ndef double(n, token=None): return 2 * n\\n~~~\\n'"
    command = json.dumps(["sh", "-c", says, "{prompt}"])
    arms = "".join(f'[[arm]]\nname = "{name}"\ncommand = {command}\n' for name in "ab")
    assert passed(folder.plan(arms + TASK).finished()) == {"a": 2, "b": 2}
