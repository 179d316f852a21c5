import json

from ohx.output.sarif import Alert, document


def results(*alerts):
    return json.loads(document(alerts, {}, {}))["runs"][0]["results"]


def test_a_test_id_is_neither_a_placeholder_nor_a_link():
    [result] = results(Alert("test-failed", "error", "test_format[{0}]", "a.py", 1))
    assert result["message"]["text"] == r"test_format\[{{0}}\]"


def test_the_line_hash_is_left_to_the_uploader_unless_results_would_share_it():
    found = results(*(Alert("test-failed", "error", "failed", "a.py", line) for line in (1, 2, 2, 2)))
    hashes = [result["partialFingerprints"].get("primaryLocationLineHash") for result in found]
    assert hashes[:2] == [None, None] and len(set(hashes)) == 3
