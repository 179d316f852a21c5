"""What looks like a credential in a reply, blanked without spoiling code that is yet to be graded."""

from ohx.formats.credentials import BLANK, TOKEN, without_credentials
from ohx.trial.blocks import prose_and_code

_BLANKED_IN_CODE = "its code held what looks like a token, which was blanked before grading"


def storable(text: str, *, graded: bool) -> tuple[str, tuple[str, ...]]:
    """Returns the text to store, and a remark if that could change its grade.

    In code, `token=value` is an ordinary argument, so there only a token's own shape gives it away.
    """
    if not graded:
        return without_credentials(text), ()
    # An amendment may yet count a reply without a fence as code.
    code = prose_and_code(text)[1] or [text]
    of_code = {line.strip() for block in code for line in TOKEN.sub(BLANK, block).split("\n")}
    lines = [
        line if {line.strip(), line.strip("> \t\r")} & of_code else without_credentials(line)
        for line in TOKEN.sub(BLANK, text).split("\n")
    ]
    return "\n".join(lines), (_BLANKED_IN_CODE,) if any(map(TOKEN.search, code)) else ()
