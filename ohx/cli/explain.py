"""`ohx explain` prints an entry of the manual, which the wheel carries."""

import difflib
import re
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click
from msgspec import Struct

from ohx.core.errors import SetupError

_RULE = re.compile(r"(?ms)^### ([a-z][a-z0-9-]*)\n(.*?)(?=^##|\Z)")
_ERROR = re.compile(r"(?m)^\| `([\w-]+)` \| (.+?) \| (.+) \| (.+) \|$")
_AUDIT_RULE = re.compile(r"(?m)^\| (SG\d+) \| (\w+) \| [\d, ]+ \| (?:\* )?(.+) \| (.+) \|$")


class Entry(Struct, frozen=True):
    name: str
    page: Path
    heading: str  # of the page
    markdown: str


def entries() -> Iterator[Entry]:
    shipped = Path(__file__).with_name("docs")
    docs = shipped if shipped.is_dir() else Path(__file__).parents[2] / "docs"
    for page in (*sorted(docs.glob("rules*.md")), docs / "audit.md", docs / "errors.md"):
        text = page.read_text(encoding="utf-8")
        heading = text.partition("\n")[0].removeprefix("# ")
        if page.name == "errors.md":
            for code, status, cause, step in _ERROR.findall(text):
                said = f"{cause}\n\n**Exit:** {status}\n\n**Next:** {step}"
                yield Entry(code, page, heading, said.replace("\\|", "|"))
        elif page.name == "audit.md":
            for code, level, flaw, fix in _AUDIT_RULE.findall(text):
                yield Entry(code, page, heading, f"{flaw}.\n\n**Level:** {level}\n\n**Fix:** {fix}.")
        else:
            yield from (Entry(name, page, heading, body) for name, body in _RULE.findall(text))


@click.command("explain")
@click.argument("name", metavar="[RULE]", required=False)
def command(name: str | None) -> None:
    """Say what a rule, a kind of gap or an error code means. With no name, list them all."""
    known = list(entries())
    if name is None:
        for heading in dict.fromkeys(entry.heading for entry in known):
            names = ", ".join(sorted(entry.name for entry in known if entry.heading == heading))
            click.echo(f"{click.style(heading, bold=True)}\n{_wrapped(names, '  ')}\n")
        click.echo("Next: run `ohx explain` with one of these names.")
        return
    wanted = re.sub(r"[_ ]", "-", name.strip("[]` ").lower())  # as it may be copied from a report
    found = [entry for entry in known if entry.name.lower() == wanted]
    if not found:
        every = {entry.name.lower(): entry.name for entry in known}
        near = [every[each] for each in difflib.get_close_matches(wanted, sorted(every), n=1)]
        guess = f"Try the nearest, `ohx explain {near[0]}`. " if near else ""
        raise SetupError(
            "usage",
            f"No rule, gap or error is named {name!r}.",
            f"{guess}`ohx explain` lists them all.",
        )
    click.echo("\n\n".join(map(_shown, found)))


def _shown(entry: Entry) -> str:
    parts = [f"{click.style(entry.name, bold=True)} ({entry.heading})"]
    for index, block in enumerate(re.split(r"(?m)^```.*\n?", entry.markdown)):
        if index % 2:
            parts.append(textwrap.indent(block.rstrip(), "    "))
        else:
            parts += map(_paragraph, filter(None, block.strip().split("\n\n")))
    return "\n\n".join([*parts, f"From {entry.page}"])


def _paragraph(markdown: str) -> str:
    text = re.sub(r"\[([^\]]+)\]\([\w./#-]+\)", r"\1", markdown)
    text = re.sub(r"(`[^`]*`)|\*\*", lambda match: match[1] or "", text)
    if text.startswith("|"):
        return text
    return "\n".join(_wrapped(" ".join(item.split())) for item in re.split(r"\n(?=- |\d+\. )", text))


def _wrapped(text: str, indent: str = "") -> str:
    width = min(max(shutil.get_terminal_size().columns, 40), 100) - len(indent)
    return textwrap.indent(textwrap.fill(text, width, break_on_hyphens=False, break_long_words=False), indent)
