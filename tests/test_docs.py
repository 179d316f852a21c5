"""Every link between the pages leads somewhere, and docs/errors.md has an entry for exactly the codes in the source."""

import ast
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# `Rejected` has no exit of its own, since whoever catches it decides.
EXITS = {"Refusal": {"2"}, "SetupError": {"2"}, "Untrusted": {"12"}, "Rejected": set()}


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


def name_of(node):
    """`dsse.Rejected` and `Rejected` are one name."""
    return getattr(node, "attr", None) or getattr(node, "id", None)


def nodes(tree, kind):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def code_arguments(trees):
    """Yields each expression that is given to a refusal as its code, with its module and the refusal's exits."""
    exits, classes = dict(EXITS), [(tree, each) for tree in trees for each in nodes(tree, ast.ClassDef)]
    fixes_its_code = set()
    while subclasses := [
        (tree, each, name_of(base))
        for tree, each in classes
        for base in each.bases
        if name_of(base) in exits and each.name not in exits
    ]:
        for tree, subclass, base in subclasses:
            exits[subclass.name] = exits[base]
            if base in fixes_its_code:
                fixes_its_code.add(subclass.name)
            for call in nodes(subclass, ast.Call):
                if name_of(call.func) == "__init__":
                    fixes_its_code.add(subclass.name)
                    yield tree, call.args[0], exits[base]
    for tree in trees:
        for call in nodes(tree, ast.Call):
            called, *arguments = call.args if name_of(call.func) == "partial" else (call.func, *call.args)
            if name_of(called) in exits.keys() - fixes_its_code:
                arguments += [keyword.value for keyword in call.keywords if keyword.arg == "code"]
                yield tree, arguments[0], exits[name_of(called)]


def spelt_codes(tree, argument):
    """A code is a literal, is passed on from another refusal or a finding, or is a parameter of a helper in its module."""
    if isinstance(argument, ast.Constant):
        return [argument.value]
    if isinstance(argument, ast.Attribute) and argument.attr in ("code", "rule"):
        return []
    for helper in nodes(tree, ast.FunctionDef):
        parameters = [parameter.arg for parameter in helper.args.args]
        if argument in ast.walk(helper) and name_of(argument) in parameters:
            position = parameters.index(name_of(argument))
            calls = [call for call in nodes(tree, ast.Call) if name_of(call.func) == helper.name]
            if calls:
                return [code for call in calls for code in spelt_codes(tree, call.args[position])]
    raise ValueError(f"Spell out the code `{ast.unparse(argument)}`, so that a search finds it.")


def refusal_codes(sources):
    """Each code, with the exits that it can give."""
    codes = defaultdict(set)
    for tree, argument, exits in code_arguments([ast.parse(source) for source in sources]):
        for code in spelt_codes(tree, argument):
            codes[code] |= exits
    return codes


def test_the_page_of_errors_has_one_entry_for_each_code_with_its_exit():
    codes = refusal_codes(path.read_bytes() for path in ROOT.glob("ohx/**/*.py"))
    rows = re.findall(
        r"(?m)^\| `([\w-]+)` \| (.+?) \| .+\. \| .+\. \|$", (ROOT / "docs/errors.md").read_text()
    )
    assert sorted(code for code, _ in rows) == sorted(codes)
    assert [code for code, exits in rows if codes[code] and codes[code] != set(exits.split(", "))] == []


def test_a_code_is_found_however_it_is_raised():
    source = """
class Plain(SetupError): pass
class Deeper(Plain): pass
class Fixed(Untrusted):
    def __init__(self, path): super().__init__("fixed", path, "")
def helper(path, code): raise SetupError(code, path, "")

Deeper("inherited", "", ""), Fixed("a path"), helper("a path", "helped"), dsse.Rejected("rejected", "")
partial(SetupError, "partial"), Untrusted(code="partial"), Untrusted(other.code, "", ""), ValueError("other")
"""
    expected = {
        "inherited": {"2"},
        "fixed": {"12"},
        "helped": {"2"},
        "rejected": set(),
        "partial": {"2", "12"},
    }
    assert refusal_codes([source]) == expected


def test_a_computed_code_is_noticed():
    with pytest.raises(ValueError, match="Spell out"):
        refusal_codes(["SetupError(f'no-{thing}', '', '')"])
