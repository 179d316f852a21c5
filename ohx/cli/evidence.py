import shlex
from pathlib import Path
from typing import NoReturn

import click

from ohx.cli import options, owner
from ohx.core.errors import SetupError, Untrusted
from ohx.core.evidence import EXIT_CODES
from ohx.core.report import Report
from ohx.formats.escape import line
from ohx.gate import bundles, in_toto
from ohx.gate.status import invalid_finding
from ohx.output import json, terminal, wording
from ohx.trust.bundle import NAMESPACE

_MOST_BYTES = 64 << 20
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group("evidence")
def command() -> None:
    """Evidence that others can check offline."""


@command.command()
@options.revision
@click.option("--out", required=True, type=_FILE, help="Write to this file.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(("ohx", "test-result")),
    default="ohx",
    help="ohx's whole evidence, or in-toto's standard test-result predicate. [default: ohx]",
)
@click.pass_context
def export(ctx: click.Context, revision: str | None, out: Path, kind: str) -> None:
    """Write the signed verdict on REV, or on the working tree, to a file. Exits with the verdict."""
    context = options.here()
    owner.require_writable(out)
    report, bundle = bundles.export(context, options.target(revision))
    if bundle is None:
        click.echo("Nothing was exported.", err=True)
        options.conclude(report, as_json=False)
        return
    owner.write(out, in_toto.export(context, report) if kind == "test-result" else bundle)
    name = line(shlex.quote(str(out)))
    click.echo(f"Wrote {name}: {report.verdict} for {wording.subject(report)}.")
    for warning in terminal.warnings(report.warnings):
        click.echo(warning)
    click.echo(f"It is signed by {bundles.verifier_key(context).fingerprint}.")
    click.echo(
        "Next: run `ohx evidence key > verifier.pub`, and give others that key once, by a way they trust."
    )
    click.echo(f"  They run `ohx evidence verify {name} --signer verifier.pub`.")
    ctx.exit(EXIT_CODES[report.verdict])


@command.command()
def key() -> None:
    """Print the public key that signs this store's evidence."""
    click.echo(f"{bundles.verifier_key(options.here()).text} ohx-verifier")


@command.command()
@click.argument("file", type=_FILE)
@click.option(
    "--signer", required=True, type=_FILE, metavar="KEY", help="A public key or allowed-signers file."
)
@options.as_json
@click.pass_context
def verify(ctx: click.Context, file: Path, signer: Path, as_json: bool) -> None:
    """Check exported evidence, and exit with its verdict. Needs no store, repository or network."""
    trusted = bundles.trusted_keys(_read(signer).decode(errors="replace"))
    if not trusted:
        raise SetupError(
            "signer-unreadable",
            f"{signer} has no SSH public key, and no allowed signer for the namespace {NAMESPACE}.",
            "Whoever exported the evidence gets the key with `ohx evidence key`.",
        )
    try:
        raw = _read(file)
        if in_toto.is_statement(raw):
            _conclude_test_result(*in_toto.check(raw, trusted), as_json)
        checked = bundles.check_bundle(raw, trusted)
    except Untrusted as refusal:
        if not as_json:
            raise
        report = Report(
            verdict="INVALID", commit=None, tree="", contract=None, findings=(invalid_finding(refusal),)
        )
        click.echo(json.dumps(json.verdict_object(report) | {"tree": None, "signer": None}))
        ctx.exit(EXIT_CODES["INVALID"])
    report = checked.report
    if as_json:
        more = {
            "signer": checked.signer,
            "owner": checked.owner,
            "given_up": checked.given_up,
            "report_only": checked.report_only,
        }
        locked = {"locked": {"commit": checked.locked_commit, "unprotected": checked.unprotected}}
        click.echo(json.dumps(json.verdict_object(report) | more | locked))
    else:
        facts = {
            "commit": report.commit or "none: the tree is a trial merge, or was not committed",
            "tree": report.tree,
            "contract": f"{report.contract}, signed by {checked.owner or 'a key in the same store'}",
            "locked": f"at commit {checked.locked_commit}, with {checked.unprotected:,} not protected",
            "signed": f"{report.time} by {checked.signer}",
        }
        click.echo(terminal.render(report, brief=False, advise=False) + "\n")
        if checked.given_up:
            click.echo(
                "\n".join(["Earlier contracts protected more:", *terminal.listed(checked.given_up, 20)])
            )
        click.echo("\n".join(f"{name:<9} {line(value)}" for name, value in facts.items()))
    ctx.exit(EXIT_CODES[report.verdict])


def _conclude_test_result(statement: in_toto.Statement, signer: str, as_json: bool) -> NoReturn:
    predicate, digest = statement.predicate, statement.subject[0].digest
    (contract,) = predicate.configuration
    notes = contract.annotations
    facts = {
        "commit": digest.get("gitCommit"),
        "tree": digest.get("gitTree"),
        "contract": contract.digest.get("sha256"),
        "time": notes.time,
        "signer": signer,
    }
    tests = {
        "passed": predicate.passed_tests,
        "warned": predicate.warned_tests,
        "failed": predicate.failed_tests,
    }
    if as_json:
        said = {"verdict": notes.verdict, "result": predicate.result, "warnings": notes.warnings}
        click.echo(json.dumps(said | facts | {f"{name}_tests": names for name, names in tests.items()}))
    else:
        counts = ", ".join(f"{len(names):,} {name}" for name, names in tests.items())
        shown = [f"{notes.verdict}  in-toto test result {predicate.result}: {counts}"]
        shown += [*terminal.listed(predicate.failed_tests, 20), *terminal.warnings(notes.warnings), ""]
        click.echo(
            "\n".join([*shown, *(f"{name:<9} {line(value or 'none')}" for name, value in facts.items())])
        )
    raise click.exceptions.Exit(EXIT_CODES[notes.verdict])


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MOST_BYTES)
    except OSError as error:
        raise SetupError(
            "file-unreadable", f"{path} cannot be read: {error.strerror}.", "Check the path."
        ) from error
