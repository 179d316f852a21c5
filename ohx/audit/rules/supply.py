"""What is fetched from elsewhere, and may differ from one run to the next."""

import re
from collections.abc import Iterator

from ohx.audit.rules.rule import Hit, Rule, some
from ohx.audit.subject import Subject
from ohx.formats.shell.commands import SHELLS, Command, behind, operands, values

_VALUED = """-r --requirement -c --constraint -e --editable -i --index-url --extra-index-url --index -f --find-links -t
--target --prefix --root --python -p --cache-dir --trusted-host --timeout --retries --only-binary --no-binary --group
--extra --progress-bar --root-user-action --upgrade-strategy --with --from -o -n --name --channel --registry"""
_PYTHON_PIN = r"==[^*]+$|@\s*v?\d|@[0-9a-f]{7,40}\b|#sha256=|\.whl$"
_NODE_PIN = r".@v?\d+\.\d+\.\d+"
# The words that start an install, and what an exact version looks like there.
_INSTALLERS = {
    "pip install|uv pip install|uv add|uv tool install|pipx install|poetry add": _PYTHON_PIN,
    "(apt|apt-get|aptitude) install|apk add|(conda|mamba|micromamba) (install|create)": r"=\d",
    "(yum|dnf|microdnf) install": r"-\d",
    "(npm|pnpm|yarn|bun) (install|i|add|global add)": _NODE_PIN,
    "go (install|get)|cargo install|gem install": r"@v?\d|:\d|@[0-9a-f]{7,40}$",
}
_DOWNLOADERS = {"curl", "wget"}


def _base_images(subject: Subject) -> Iterator[Hit]:
    named = [(image.path, stage.line, stage.base) for image in subject.images for stage in image.stages]
    for path, key, service in subject.services:
        if not service.get("build") and not str(service.get("image")).startswith("$"):
            named.append((path, subject.files.line(path, key, "image"), str(service.get("image") or "")))
    for keys in (("environment", "docker_image"), ("verifier", "environment", "docker_image")):
        if image := subject.setting(*keys):
            named.append(
                (subject.settings_path, subject.files.line(subject.settings_path, *keys), str(image))
            )
    for path, line, image in named:
        if image and "@sha256:" not in image:
            said = f"The image {image} has no digest, so it can change under the same name."
            yield Hit(path, line, said, "low" if "$" in image else None)


def _loose(packages: list[str], pin: str) -> list[str]:
    """Local paths are pinned by being there, and a variable may hold a version."""
    return [
        each for each in packages if each and not re.search(rf"{pin}|^[./~]|\$|\.(deb|tgz|tar\.gz)$", each)
    ]


def _listed_in(subject: Subject, command: Command, files: list[str]) -> list[str]:
    places, built = [command.absolute(file) for file in files], subject.agent_stage.contents
    paths = [subject.locate(p, command.path) or (built[p].source if p in built else "") for p in places]
    texts = [subject.files.text(path) or "" for path in paths]
    lines = [re.split(r"(^|\s)#|;|\s--|\\$", line)[0].strip() for text in texts for line in text.split("\n")]
    return [line for line in lines if not line.startswith("-")]


def _unpinned(subject: Subject, command: Command) -> Iterator[str]:
    words = command.arguments
    if {"--no-index", "--offline", "--require-hashes"} & set(command.words):
        return
    for wrapper in command.wrappers:
        if wrapper[0] in ("uv", "uvx", "pipx") and not values(wrapper, "--constraints", "--exclude-newer"):
            asked = [
                p
                for v in values(wrapper, "--with", "-w", "--from", "--spec")
                for p in re.split(r",(?=\w)", v)
            ]
            asked += _listed_in(subject, command, values(wrapper, "--with-requirements"))
            provided = {re.split(r"[^\w.-]", each)[0] for each in asked}
            if wrapper[:2] != ["uv", "run"] and not values(wrapper, "--from", "--spec"):
                asked += [wrapper[-1]] if wrapper[-1] not in {*provided, "python", "python3"} else []
            yield from _loose(asked, _PYTHON_PIN)
    given = operands(words, _VALUED.split())
    if command.program == "npx" and {"-y", "--yes"} & set(words):
        yield from _loose(given[:1], _NODE_PIN)
    for start, pin in _INSTALLERS.items():
        if found := re.match(rf"({start})( |$)", " ".join([command.program, *given[:2]])):
            packages = given[found[1].count(" ") :]
            if pin == _PYTHON_PIN:
                constraints = values(words, "-c", "--constraint") or command.env.get("PIP_CONSTRAINT")
                packages += _listed_in(subject, command, values(words, "-r", "--requirement"))
                packages = [] if constraints else packages
            if not (command.program in ("cargo", "gem") and values(words, "--version", "-v")):
                yield from _loose(packages, pin)


def _installs(subject: Subject) -> Iterator[Hit]:
    testing = [job for job in subject.jobs if any(command.runs_tests for command in job)]
    for command in subject.commands if subject.is_task else [command for job in testing for command in job]:
        if loose := list(_unpinned(subject, command)):
            yield Hit(
                command.path,
                command.line,
                f"Installed without an exact version while verifying: {some(loose)}.",
            )


def _piped_downloads(subject: Subject) -> Iterator[Hit]:
    built = [command for image in subject.images for stage in image.stages for command in stage.commands]
    for command in (*subject.commands, *built):
        python, words = command.python, command.arguments
        interprets = command.program in (*SHELLS, "perl", "ruby", "node")
        code = "".join(words[1:2]) if words[:1] and re.fullmatch(r"-\w*c", words[0]) else "".join(words[:1])
        feeding: set[Command] = set()
        if (interprets and (not operands(words) or {"-s", "-", "/dev/stdin"} & set(words))) or (
            python and python.mode == "-"
        ):
            echoed = [each for c in command.piped if c.program in ("echo", "printf") for each in c.inputs]
            feeding = {*command.piped, *echoed} if command.stdin is None else set()
            feeding |= command.inputs if "$OUTPUT" in (*command.reads, command.stdin) else set()
        elif (interprets or command.program in ("eval", "source", ".")) and code == "$OUTPUT":
            feeding = command.inputs | behind(command.inputs, guards=False)
        elif python and python.what == "$OUTPUT":
            feeding = command.inputs
        if download := min(
            (c for c in feeding if c.program in _DOWNLOADERS), key=lambda c: c.line, default=None
        ):
            said = f"What {download.program} downloads goes straight to {command.program}, unchecked."
            yield Hit(download.path, download.line, said)


RULES = (
    Rule(
        "SG012",
        "medium",
        (6,),
        "A base image has no digest",
        "Add the digest: `name:tag@sha256:...`.",
        _base_images,
        repositories=True,
    ),
    Rule(
        "SG013",
        "medium",
        (6,),
        "Unpinned installs while verifying",
        "Install these when the verifier's image is built, or give each an exact version.",
        _installs,
        repositories=True,
    ),
    Rule(
        "SG014",
        "medium",
        (3, 7),
        "A download is piped to a shell",
        "Download to a file and check its SHA-256 before running it, or install a pinned package.",
        _piped_downloads,
        repositories=True,
    ),
)
