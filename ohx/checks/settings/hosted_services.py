"""The settings of services that judge a pull request elsewhere: Codecov, Sonar, CodeQL and their like."""

import re
from collections.abc import Iterator
from functools import partial

from ohx.checks.settings.common import Files, Loosening, Options, blame, changed, covered, searched, some
from ohx.checks.settings.pipelines import GITLAB, is_workflow
from ohx.core.paths import join
from ohx.formats.settings import Reader
from ohx.formats.text import Unreadable, decode, parse_toml
from ohx.formats.values import items, listed, mapping, number, truth
from ohx.formats.yaml_text import parse_yaml
from ohx.suites.pytest.change import PythonChange

# Each service's files, in its order of precedence.
FILES = {
    "Codecov": [
        join(folder, f"{dot}codecov.{end}")
        for folder in ("", ".github", "dev")
        for end in ("yml", "yaml")
        for dot in ("", ".")
    ],
    "Sonar": ["sonar-project.properties", ".sonarcloud.properties"],
    "CodeQL": [
        f".github/{folder}codeql-config.{end}" for folder in ("codeql/", "") for end in ("yml", "yaml")
    ],
    "Codacy": [".codacy.yml", ".codacy.yaml"],
    "CodeClimate": [".codeclimate.yml"],
    "DeepSource": [".deepsource.toml"],
}
_EXCLUDING = (
    "ignore", "paths-ignore", "exclude_paths", "exclude_patterns", "sonar.exclusions", "sonar.coverage.exclusions",
    "sonar.cpd.exclusions",
)  # fmt: skip
_INCLUDING = ("paths", "sonar.sources", "sonar.inclusions")
_SONAR_LISTS = ("ignore.multicriteria", "ignore.allfile", "ignore.block", "enforce.multicriteria")
_SUITES = (
    "the default",
    "security-extended",
    "security-and-quality",
)  # Each has CodeQL's queries of the one before.
_OFF = ("false", "off", "no")


def _find(read: Reader, service: str) -> tuple[str | None, Options]:
    for path in FILES[service]:
        if (content := read(path)) is None:
            continue
        if path.endswith(".properties"):
            text = decode(path, content).replace("\\\n", "")
            return path, dict(re.findall(r"(?m)^[ \t]*([\w.]+)[ \t]*[=:][ \t]*(.*)", text))
        options = (parse_toml if path.endswith(".toml") else parse_yaml)(path, content)
        if ignored := mapping(options.get("coverage")).get("ignore"):  # Codecov's older spelling.
            options["ignore"] = items(options.get("ignore")) + items(ignored)
        return path, options
    return None, {}


def _named(files: set[str], patterns: list[str]) -> set[str]:
    """Codecov takes regular expressions as well as globs."""
    expressions = [f"^{each}" for each in patterns if re.search(r"\.\*|[$^]", each) and each[0] != "*"]
    return covered(files, patterns) | searched(files, expressions)


def _judged(options: Options, excluding: str, files: set[str]) -> set[str]:
    for key in _INCLUDING:
        patterns = items(options.get(key))
        if (wanted := [each for each in patterns if not each.startswith("!")]) and "." not in wanted:
            files = _named(files, wanted)
        files = files - _named(files, [each[1:] for each in patterns if each.startswith("!")])
    return files - _named(files, [*items(options.get(excluding)), *items(options.get("sonar.exclusions"))])


def _left_out(old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    source = files.holding_code(files.source)
    # Each list is compared by itself: a file that is spared one analysis still gets the others.
    for key in _EXCLUDING:
        if lost := files.still(partial(_judged, old, key), source) - _judged(new, key, source):
            yield blame(old, new, (key, *_EXCLUDING, *_INCLUDING), f"leaves out {some(lost)}")
            return


def _statuses(options: Options, kind: str) -> dict[str, Options]:
    """Those of Codecov's statuses that can fail a pull request."""
    status = mapping(options.get("coverage")).get("status")
    given = mapping(status).get(kind)
    if str(status).lower() in _OFF or str(given).lower() in _OFF:
        return {}
    named: Options = {"default": {}} | mapping(given)
    if any(key in named for key in ("target", "threshold", "informational")):
        named = {"default": given}
    return {
        title: mapping(each)
        for title, each in named.items()
        if not truth(mapping(each).get("informational"))
        and str(mapping(each).get("enabled", each)).lower() not in _OFF
    }


def _laxer(old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    def percent(options: Options, key: str, default: float) -> float:
        return number(str(options.get(key)).rstrip("% "), default)

    # `auto` asks for the base's coverage, which may be anything.
    targets = percent(old, "target", -1), percent(new, "target", -1)
    if targets[0] != targets[1] and percent(new, "target", 0) < percent(old, "target", 100):
        yield changed("target", old.get("target", "auto"), new.get("target", "auto"))
    elif percent(new, "threshold", 0) - targets[1] > percent(old, "threshold", 0) - targets[0]:
        yield blame(old, new, ["threshold", "target"])
    if new.get("if_ci_failed") == "success" != old.get("if_ci_failed"):
        yield blame(old, new, ["if_ci_failed"])
    for key in ("flags", "branches"):  # Without such a list, the status is for all of them.
        was, now = (set(items(side.get(key))) for side in (old, new))
        if now and (not was or was - now):
            yield blame(old, new, [key])
    yield from _left_out(old, new, files)


def _sonar_losses(old: Options, new: Options) -> Iterator[Loosening]:
    if truth(old.get("sonar.qualitygate.wait")) and not truth(new.get("sonar.qualitygate.wait")):
        yield blame(old, new, ["sonar.qualitygate.wait"])
    # Each of these lists the names of its entries, and an entry's fields are keys below its name.
    for key in (f"sonar.issue.{end}" for end in _SONAR_LISTS):
        had = [_fields(old, f"{key}.{entry}.") for entry in items(old.get(key))]
        for entry in items(new.get(key)):
            if (fields := _fields(new, f"{key}.{entry}.")) not in had:
                yield blame(old, new, [key, *(f"{key}.{entry}.{field}" for field in fields), *old])


def _fields(options: Options, start: str) -> Options:
    return {key.removeprefix(start): value for key, value in options.items() if key.startswith(start)}


def _codeql_losses(old: Options, new: Options) -> Iterator[Loosening]:
    def queries(options: Options) -> set[str]:
        named = {str(mapping(each).get("uses")) for each in listed(options.get("queries"))}
        named |= set() if truth(options.get("disable-default-queries")) else {_SUITES[0]}
        return named.union(*(_SUITES[:n] for n, suite in enumerate(_SUITES) if suite in named))

    if queries(old) - queries(new):
        yield blame(old, new, ["queries", "disable-default-queries"])
    was, now = ([mapping(each) for each in listed(side.get("query-filters"))] for side in (old, new))
    # If the first filter includes, every query that no filter names is left out.
    narrows = bool(now) and "include" in now[0] and now[:1] != was[:1]
    excludes = any("exclude" in each and each not in was for each in now)
    if narrows or excludes or (now and any("include" in each and each not in now for each in was)):
        yield blame(old, new, ["query-filters"])


def _switched_off(options: Options) -> set[str]:
    """The analysers and checks with `enabled: false`, which Code Climate, Codacy and DeepSource all spell so."""
    parts = [(str(mapping(each).get("name")), each) for each in listed(options.get("analyzers"))]
    parts += [part for key in ("checks", "plugins", "engines") for part in mapping(options.get(key)).items()]
    return {title for title, each in parts if str(mapping(each).get("enabled")).lower() in _OFF}


def _losses(service: str, old: Options, new: Options, files: Files) -> Iterator[Loosening]:
    yield from _left_out(old, new, files)
    for kind in ("project", "patch") if service == "Codecov" else ():
        now = _statuses(new, kind)
        for title, was in _statuses(old, kind).items():
            if any(not any(_laxer(was, each, files)) for each in now.values()):
                continue
            if title in now:
                yield from _laxer(was, now[title], files)
            else:
                text = f"the {kind} status `{title}` could fail -> it is off or informational"
                yield Loosening(text, ("informational", kind))
    yield from _sonar_losses(old, new)
    if service == "CodeQL":
        yield from _codeql_losses(old, new)
    for title in sorted(_switched_off(new) - _switched_off(old)):
        yield Loosening(f"{title} was on -> `enabled` is false", (title,))


def is_used(change: PythonChange, service: str) -> bool:
    if any(path in change.base_files for path in FILES[service]):
        return True
    pipelines = (path for path in change.base_files if is_workflow(path) or path == GITLAB)
    return any(service.lower().encode() in (change.before(path) or b"").lower() for path in pipelines)


def service_losses(change: PythonChange, service: str) -> Iterator[tuple[str, Loosening]]:
    if not (paths := [path for path in FILES[service] if path in change.paths]):
        return
    try:
        path, old = _find(change.before, service)
    except Unreadable:
        return  # Mending the file is free.
    if path is None and not is_used(change, service):
        return  # The service is new.
    try:
        new = _find(change.after, service)[1]
    except Unreadable as error:
        yield error.path, Loosening(error.cause)
    else:
        yield from ((paths[0], loss) for loss in _losses(service, old, new, Files(change, "")))
