"""A lost comparison is named by its statement, since its bare values say nothing."""

import ast
import json

from ohx.checks.python.edits.claims import Claim
from ohx.checks.python.edits.lost_checks import _in_words

MODULE = ast.parse("def test_fit():\n    assert error(model) < 1e-6\n")


def said(site):
    values = (json.dumps(["number", "0"]), json.dumps(["number", "1e-06"]))
    return _in_words(Claim("<", values, frozenset(), "t.py::test_fit", site, ""), {"t.py": MODULE}.get)


def test_a_comparison_is_quoted_where_its_source_is_at_hand():
    assert said("t.py:2") == "`assert error(model) < 1e-06`, which showed that 0 < 1e-06"
    assert said("elsewhere.py:2") == said("t.py:9") == "that 0 < 1e-06"
