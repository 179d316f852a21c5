"""What `ohx gate --shard` and `--merge` read and print."""

import re
from pathlib import Path

import click

from ohx.cli import merge_views
from ohx.core.codec import encode, to_plain
from ohx.core.errors import SetupError
from ohx.core.evidence import EXIT_CODES, Approval
from ohx.core.verdict import objection
from ohx.formats.escape import line
from ohx.gate.matrix import ShardEvidence
from ohx.output import json, terminal
from ohx.output.wording import count

_FILES = "shard-*-of-*.json"


def parse(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise SetupError("usage", f"--shard {text} names no shard.", "Write it as 2/4, counting from 1.")
    return int(found[1]), int(found[2])


def read(places: tuple[Path, ...]) -> dict[str, bytes]:
    """A place that is not there has no shard, which the merge then misses."""
    files = [
        file for place in places for file in (sorted(place.rglob(_FILES)) if place.is_dir() else [place])
    ]
    contents: dict[str, bytes] = {}
    for file in filter(Path.is_file, files):
        name = str(file)
        while name in contents:  # The merge must see a shard that is given twice.
            name += " again"
        contents[name] = file.read_bytes()
    return contents


def conclude(part: ShardEvidence, approval: Approval | None, out: Path, as_json: bool) -> None:
    """Exits with 0 if this shard found nothing. That is no verdict."""
    merge_views.write(file := out / f"shard-{part.number}-of-{part.of}.json", encode(part))
    evidence = part.evidence
    findings, passed = (evidence.findings, evidence.tally.passed) if evidence else ((), 0)
    if as_json:
        shard = {"shard": part.number, "of": part.of, "passed": passed}
        click.echo(json.dumps(shard | {"findings": to_plain(findings), "file": str(file)}))
    else:
        click.echo(
            f"SHARD {part.number}/{part.of}  {count(passed, 'locked test')} passed. This is no verdict."
        )
        click.echo("".join(f"\n{terminal.described(finding)}\n" for finding in findings[:20]))
        click.echo(f"Next: give {line(str(file))} and the other shards' files to `ohx gate --merge`.")
    if part.breakage:  # Only the merge can tell which of these the broken base already had.
        findings = tuple(finding for finding in findings if not finding.liftable)
    raise click.exceptions.Exit(EXIT_CODES[objection(findings, approval) or "READY"])
