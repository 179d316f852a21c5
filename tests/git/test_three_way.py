from ohx.core.tree import EXECUTABLE, FILE, MadeFile
from ohx.git.three_way import three_way

LINES = "".join(f"line {number}\n" for number in range(20))
ODD_NAME = "caf\udce9.py"


def merged(*sides):
    files = ({path: MadeFile(FILE, text.encode()) for path, text in side.items()} for side in sides)
    result = three_way(*files, lambda file: file.content)
    return {path: file.content.decode() for path, file in result.files.items()}, result.conflicts


def test_an_edit_follows_a_rename():
    ours, theirs = LINES.replace("line 2\n", "ours\n"), LINES.replace("line 17", "theirs")
    assert merged({"a.py": LINES, "b": "b"}, {"a.py": ours, "b": "b"}, {ODD_NAME: theirs, "b": "b"}) == (
        {ODD_NAME: ours.replace("line 17", "theirs"), "b": "b"},
        (),
    )


def test_a_conflict_is_named():
    assert merged({"a": "1", "b": "1"}, {"a": "2", "b": "3"}, {"b": "3"})[1] == ("a",)


def test_a_mode_is_merged_with_an_edit():
    sides = (MadeFile(FILE, b"1"), MadeFile(EXECUTABLE, b"1"), MadeFile(FILE, b"2"))
    result = three_way(*({"run": file} for file in sides), lambda file: file.content)
    assert result.files == {"run": MadeFile(EXECUTABLE, b"2")}
