import pytest

from ohx.agent.command import last_words


@pytest.mark.parametrize(
    ("printed", "words"),
    [
        (b"one\r\n\r\n  two \r\n", "one\n  two"),
        (b"\x1b]0;A title\a\x1b[1;31mFailed\x1b[0m\x1b[?25h\a", "Failed"),
        (b"[1;31m is [bold]text", "[1;31m is [bold]text"),
        (b"\n".join(b"%d" % n for n in range(20)), "\n".join(map(str, range(8, 20)))),
    ],
)
def test_the_final_message_is_the_last_lines_without_terminal_codes(printed, words):
    assert last_words(printed) == words


def test_a_code_with_thousands_of_digits_cannot_keep_a_run_off_the_record():
    assert last_words(b"\x1b[" + b"9" * 5000 + b"m\nDone.").endswith("\nDone.")
