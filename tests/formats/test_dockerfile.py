import random

import pytest

from ohx.formats.dockerfile import Build, Heredoc, expand, ignore_matcher, read_instructions


def read(text):
    return list(read_instructions("Dockerfile", text))


def built(text, **options):
    build = Build(**options)
    for instruction in read(text):
        build.apply(instruction)
    return build


@pytest.mark.parametrize(
    ("path", "patterns", "ignored"),
    [
        ("tests/a.py", "tests", True),
        ("src/tests/a.py", "tests", False),
        ("src/tests/a.py", "**/tests/", True),
        ("a.md", "*.md\n!a.md", False),
        ("docs/a.md", "*.md", False),
        ("docs/a.md", "*", True),
        ("docs/a.md", "docs\n!docs/a.md", False),
        ("#a", "#a", False),
        ("a", ".\n\nb\\", False),
    ],
)
def test_dockerignore(path, patterns, ignored):
    assert ignore_matcher(patterns.split("\n"))(path) == ignored


def test_any_text_splits_into_instructions():
    shuffler = random.Random(1)
    parts = [
        "RUN ",
        "COPY ",
        "<<E",
        "E",
        "\\",
        "\n",
        "\n",
        '"',
        "'",
        "#",
        " ",
        "--a=b ",
        "[",
        "${",
        "x",
        "\u00e9",
    ]
    for _ in range(500):
        text = "".join(shuffler.choices(parts, k=12))
        lines = [instruction.line for instruction in read(text)]
        assert lines == sorted(set(lines))


def test_here_documents_are_not_instructions():
    run, copy, user = read('RUN cat <<-"A" <<B\n\tUSER a\n\tA\n\n# b\nB\nCOPY <<E /e\nE\nUSER c\n')
    assert run.heredocs == [Heredoc("A", "USER a\n", True), Heredoc("B", "\n# b\n", False)]
    assert copy.heredocs == [Heredoc("E", "", False)]
    assert (user.line, user.words) == (9, ["c"])


@pytest.mark.parametrize(
    "before", ["RUN a # it's\nRUN b # it's", "ENV A=1 \\\n\n B=2", "RUN a $((1<<2)) '<<b'"]
)
def test_no_earlier_line_hides_a_here_document(before):
    assert read(f"{before}\nRUN <<E\na \\\nE")[-1].script() == "a \\\n"


def test_a_script_loses_its_continuations_even_inside_quotes():
    (run,) = read("RUN --mount=a --mount=b echo 'c\\\n# why\n\nd' $((1<<2))\n")
    assert run.flags == {"mount": ["a", "b"]}
    assert run.script() == "echo 'cd' $((1<<2))"
    assert run.script(keep_lines=True).count("\n") == 3


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("'$A'", "$A"),
        (r'"$A\n\$A \"b\" ' + "'$A'\"", "a\\n$A \"b\" 'a'"),
        (r"${A:-b}\ ${B:-b}${A:+c}${B:+d}", "a bc"),
        ("$B", ""),
    ],
)
def test_words_expand_as_in_docker(word, value):
    assert built(f"FROM a\nARG A=a\nENV X={word}", inherited={}).variables["X"] == value


def test_a_variable_of_the_base_image_is_unknown_unless_given():
    text = "FROM a\nENV PATH=/b:$PATH"
    assert built(text).variables == {"PATH": "/b:$PATH"}
    assert built(text, inherited={"PATH": "/bin"}).variables == {"PATH": "/b:/bin"}


def test_plain_text_keeps_its_quotes():
    assert expand("'$A' \"\\$A\"", {"A": "a"}) == "'a' \"$A\""


def test_a_stage_inherits_from_its_parent_but_no_arguments():
    text = "ARG V=1\nFROM a:$V AS One\nARG B=b\nENV C=c\nUSER u:g\nWORKDIR /w\nFROM one\nENV C=d\nWORKDIR x"
    build = built(text, arguments={"V": "2"})
    first, second = build.stages
    assert (second.image, second.user, second.workdir) == ("a:2", "u", "/w/x")
    assert second.parent is first is build.stage_named("0")
    assert (first.env, build.variables) == ({"C": "c"}, {"C": "d"})
