"""Keys go only where they were named for, and reports quote only on request."""

from tests.support.openai_server import AMBIENT, OpenAIServer, completion, error
from tests.support.trials import RIGHT, TASK, fenced, requests_plan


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
