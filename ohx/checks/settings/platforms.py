"""The runs into which a matrix turns a job of GitHub Actions, and the platform of each."""

import re
from itertools import islice, product
from typing import Any

from ohx.formats.expressions import filled
from ohx.formats.values import listed, mapping

Leg = dict[str, Any]  # the contexts of one run of a job
LINUX = "Linux"
_MOST_LEGS = 256  # GitHub refuses a larger matrix.
_MOST_COMBINATIONS = 4096


def _matches(value: object, pattern: object) -> bool:
    if isinstance(pattern, dict):
        return all(_matches(mapping(value).get(key), part) for key, part in pattern.items())
    # An exclusion that is decided at run time may hold for any value that it names.
    if "${{" in str(pattern):
        return f"'{value}'" in str(pattern) or "'" not in str(pattern)
    return value == pattern or "${{" in str(value)


def _combinations(matrix: dict[str, Any]) -> list[dict[str, Any]]:
    axes = {key: listed(values) for key, values in matrix.items() if key not in ("include", "exclude")}
    every = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()) if axes)
    excluded = [mapping(entry) for entry in listed(matrix.get("exclude"))[:_MOST_LEGS] if mapping(entry)]
    rows = [row for row in islice(every, _MOST_COMBINATIONS) if not any(_matches(row, e) for e in excluded)]
    added = []
    for entry in map(mapping, listed(matrix.get("include"))[:_MOST_LEGS]):
        extended = [row for row in rows if all(row[key] == entry[key] for key in axes if key in entry)]
        for row in extended:
            row.update(entry)
        added += [] if extended else [entry]
    return (rows + added)[:_MOST_LEGS]


def _platform(runner: object, leg: Leg) -> str:
    """An image's version does not count. A runner that names no system is taken for Linux, as most are."""
    label = filled(runner, leg)
    if "${{" in label:
        keys = re.findall(r"(matrix|inputs)\.([\w-]+)", label)
        label = " ".join(str(mapping(leg[context]).get(key)) for context, key in keys) or label
    if re.search(r"(?i)(?<![a-z])(mac(os)?|osx|darwin)(?![a-z])", label):
        return "macOS"  # Its newer images are all ARM.
    system = "Windows" if re.search(r"(?i)(?<![a-z])win(dows)?(?![a-z])", label) else LINUX
    return f"{system} ARM" if re.search(r"(?i)(?<![a-z])(arm|aarch)(?![a-z])", label) else system


def legs_of(job: dict[str, Any], inputs: list[dict[str, Any]]) -> list[Leg]:
    """`inputs` holds what each call of a reusable workflow passes."""
    matrix = mapping(job.get("strategy")).get("matrix")
    rows: list[Any] = [{}]
    if matrix:
        parts = [matrix] if isinstance(matrix, str) else mapping(matrix).values()
        rows = _combinations(mapping(matrix))
        if any(isinstance(part, str) for part in parts):  # Some of it is made at run time.
            rows = [
                {k: None if "${{" in str(v) else v for k, v in row.items()} or None for row in rows or [{}]
            ]
    legs = [{"matrix": row, "inputs": given or None} for given in inputs for row in rows][:_MOST_LEGS]
    for leg in legs:
        leg["platform"] = _platform(job.get("runs-on", ""), leg)
        leg["runner"] = {"os": leg["platform"].split()[0], "arch": None, "environment": None, "name": None}
    return legs


def inputs_of(job: dict[str, Any], legs: list[Leg], called: dict[str, Any]) -> list[dict[str, Any]]:
    declared = mapping(mapping(mapping(called.get("on")).get("workflow_call")).get("inputs"))
    given = {key: mapping(each).get("default", "") for key, each in declared.items()} | mapping(
        job.get("with")
    )
    texts = ({key: filled(value, leg) for key, value in given.items()} for leg in legs)
    return [{key: None if "${{" in text else text for key, text in each.items()} for each in texts]
