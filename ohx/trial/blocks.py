"""The code in a reply."""

import re
import textwrap

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ohx.trial.plan import Grading, Language

_TAGS = {
    "python": ("python", "python3", "py", "py3", "pycon", "ipython"),
    "javascript": ("javascript", "js", "node", "nodejs", "mjs", "cjs"),
}
# Some servers leave a model's reasoning, drafts and all, at the start of its answer.
_REASONING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)


def _tokens(text: str) -> list[Token]:
    # Without HTML or indented code, either of which would swallow a fence that a reader sees as one.
    parser = MarkdownIt("commonmark", {"html": False}).disable(["code", "inline"])
    return parser.parse(_REASONING.sub("", text))


def code_blocks(text: str, language: Language, grading: Grading) -> list[str]:
    fences = [token for token in _tokens(text) if token.type == "fence"]
    if not fences:
        bare = _REASONING.sub("", text)
        return [textwrap.dedent(bare)] if grading.unfenced and bare.strip() else []
    wanted = (*_TAGS[language], "") if grading.untagged else _TAGS[language]
    tagged = ((re.split(r"[^\w+#-]", fence.info.lower().lstrip("{. "))[0], fence.content) for fence in fences)
    return [textwrap.dedent(code) for tag, code in tagged if tag in wanted and code.strip()]


def prose_and_code(text: str) -> tuple[list[str], list[str]]:
    """Returns the paragraphs, and the fenced blocks in any language."""
    tokens = _tokens(text)
    return [t.content for t in tokens if t.type == "inline"], [t.content for t in tokens if t.type == "fence"]
