"""Every link between the pages leads somewhere."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", title).strip().lower().replace(" ", "-") for title in titles}


def broken(page, text):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"(?s)```.*?```|`[^`\n]*`", "", text)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.name}: {link}"


def test_every_link_leads_somewhere():
    names = subprocess.run(
        ["git", "ls-files", "*.md"], cwd=ROOT, capture_output=True, text=True
    ).stdout.split()
    pages = [ROOT / name for name in names] or list(ROOT.glob("docs/*.md"))
    assert [link for page in pages for link in broken(page, page.read_text())] == []


def test_a_missing_page_or_heading_is_noticed():
    assert len(list(broken(ROOT / "README.md", "[a](absent.md) [b](README.md#absent) [c](#docs)"))) == 2
