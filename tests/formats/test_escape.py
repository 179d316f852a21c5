import json
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ohx.formats.escape import code_block, code_span, line, lines, markdown
from ohx.output.json import dumps

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
PIECES = [
    *"\n\r\t :#[`*_-=\\|<&@\x1b\x9b\u202e\u2028\u00a0\udc80",
    *("::error::", "##[", "##vso[", "```", "<b>", "[a](b)", "1. ", "    ", "---", "~~a~~", "&amp;"),
]
hostile = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=10).map("".join)
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@seeded
@given(hostile, st.none() | st.integers(6, 30))
def test_a_line_controls_neither_a_terminal_nor_a_ci_runner(text, limit):
    for shown in (line(text, limit), *lines(text, limit), markdown(text, limit)):
        assert not {unicodedata.category(character) for character in shown} & {"Cc", "Cf", "Cs", "Zl", "Zp"}
        assert not re.search(r"^\s*::|##(vso)?\[", shown)


@pytest.mark.parametrize("text", ["tests/test_é.py::Test::test[日本-1]", "a # b [c]", "C:\\path"])
def test_ordinary_text_is_left_alone(text):
    assert line(text) == text


@seeded
@given(hostile)
def test_markdown_renders_as_the_text_itself(text):
    tokens = PARSER.parse(markdown(text))
    assert [token.type for token in tokens] in ([], ["paragraph_open", "inline", "paragraph_close"])
    children = tokens[1].children if tokens else []
    assert {child.type for child in children} <= {"text"}
    assert "".join(child.content for child in children) == line(text).strip().replace("@", "@\u200b")


@seeded
@given(hostile.filter(bool))
def test_code_cannot_close_its_span_or_block(text):
    assert [child.type for child in PARSER.parseInline(code_span(text))[0].children] == ["code_inline"]
    assert [token.type for token in PARSER.parse("\n".join([*code_block(text), "***"]))] == ["fence", "hr"]


@seeded
@given(hostile)
def test_json_keeps_the_text_and_holds_no_command(text):
    dumped = dumps({"text": text})
    assert json.loads(dumped) == json.loads(json.dumps({"text": text}))
    assert dumped.isascii() and not re.search(r"(?m)^\s*::|##(vso)?\[|\x1b", dumped)
