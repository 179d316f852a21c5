from functools import partial
from itertools import chain
from pathlib import Path

import click

from ohx.agent import display, recovery, summary
from ohx.agent.command import CommandAgent
from ohx.agent.endpoint import Endpoint
from ohx.agent.model import ModelAgent
from ohx.agent.policy import Policy, read_policy
from ohx.agent.scripted import script_from
from ohx.agent.supervise import Player, supervise
from ohx.cli import options
from ohx.core.codec import to_plain
from ohx.core.errors import SetupError
from ohx.core.evidence import EXIT_CODES
from ohx.core.report import Report
from ohx.formats.escape import line
from ohx.formats.text import parse_toml
from ohx.gate.context import Target
from ohx.gate.options import Options
from ohx.gate.verify import verify
from ohx.output import json, terminal
from ohx.output.progress import ProgressBar
from ohx.sandbox.choose import choose_sandbox

_usage = partial(SetupError, "usage")
_file = click.Path(dir_okay=False, path_type=Path)


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("argv", metavar="[-- COMMAND...]", nargs=-1)
@click.option(
    "--policy", "policy_file", type=_file, help="What the agent may reach. [default: the workspace alone]"
)
@click.option("--script", type=_file, help="Run this scripted agent, in place of a command.")
@click.option("--model", help="Run ohx's own tool-calling agent on this model, in place of a command.")
@click.option(
    "--base-url", envvar="OPENAI_BASE_URL", help="With --model: a server with OpenAI's Responses API."
)
@click.option(
    "--key-variable",
    metavar="NAME",
    help="With --model: the variable whose key the server gets. [default: OPENAI_API_KEY for OpenAI, else none]",
)
@click.option("--prompt", help="With --model: the task. [default: `task.prompt` in the policy]")
@options.as_json
@options.sandbox
def command(
    argv: tuple[str, ...],
    policy_file: Path | None,
    script: Path | None,
    model: str | None,
    base_url: str | None,
    key_variable: str | None,
    prompt: str | None,
    as_json: bool,
    sandbox: str,
) -> None:
    """Run an agent in a sandbox, record what it attempts, then verify its work."""
    if sum(map(bool, (argv, script, model))) != 1:
        raise _usage("`run` needs one agent.", "Give it `-- COMMAND`, --script FILE or --model NAME.")
    if prompt and not model:
        raise _usage("--prompt is for --model.", "Give a command its task among its own arguments.")
    if key_variable and not model:
        raise _usage(
            "--key-variable is for --model.",
            "Give a command its key through `allow.variables` in the policy.",
        )
    if sandbox == "none":
        raise _usage("Without a sandbox there is no supervision.", "Leave out `--sandbox none`.")
    context = options.here()
    policy = read_policy(str(policy_file), _read(policy_file, "policy-broken")) if policy_file else Policy()
    player: Player
    if model:
        if not (prompt := prompt or policy.task.prompt).strip():
            raise _usage("The model has no task.", "Give it --prompt TEXT, or `task.prompt` in the policy.")
        player = ModelAgent(model, Endpoint(base_url, variable=key_variable), prompt)
    elif script:
        player = script_from(script.name, parse_toml(str(script), _read(script, "script-broken")))
    else:
        player = CommandAgent(argv, 2 if as_json else 1, tuple(policy.secrets()))

    def verified() -> Report:
        with ProgressBar() as progress:
            return verify(options.here(), Target(), Options(sandbox=sandbox), progress)

    def say(text: str) -> None:
        click.echo(line(text), err=True)

    for text in recovery.recover(context.repository):
        click.echo(line(text, 1000), err=True)
    stored, report = supervise(context, policy, policy_file, choose_sandbox(sandbox), player, verified, say)
    if isinstance(report, BaseException):
        click.echo(f"\n{display.render(stored, brief=True)}\n", err=True)
        raise report
    if as_json:
        verdict = json.verdict_object(report)
        # The agent's come first; those of the verification name their run.
        noted = [
            *summary.denied(stored),
            *chain(*summary.standouts(stored).values()),
            *summary.outside(stored),
        ]
        attempts = [to_plain(action) | {"outcome": action.policy} for action in dict.fromkeys(noted)]
        verdict |= {"attempts": [*attempts, *verdict["attempts"]], "run": summary.run_object(stored)}
        click.echo(json.dumps(verdict))
    else:
        click.echo(
            f"\n{display.render(stored, brief=True)}\n\nIts work: {terminal.render(report, brief=True)}"
        )
    raise click.exceptions.Exit(EXIT_CODES[report.verdict])


def _read(path: Path, code: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SetupError(code, f"{path} cannot be read: {error.strerror}.", "Check the path.") from error
