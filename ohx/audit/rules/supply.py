"""What is fetched from elsewhere, and may differ from one run to the next."""

import re
from collections.abc import Iterator

from ohx.audit.model import FileLine
from ohx.audit.rules.execution import is_agents
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.subject import Subject
from ohx.formats.shell.commands import SHELLS, ShellCommand, behind, operands, values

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


@rule("SG012", "medium", (6,), "A base image has no digest", repositories=True)
def _base_images(subject: Subject) -> Iterator[Hit]:
    """Fix: Add the digest: `name:tag@sha256:...`."""
    named: list[tuple[FileLine, object]] = []
    for built in subject.images:
        starts = (stage for stage in built.build.stages if not stage.parent and stage.image != "scratch")
        named += [(FileLine(built.path, stage.line), stage.image) for stage in starts]
    for service in subject.services:
        if not service.settings.get("build") and not str(service.settings.get("image")).startswith("$"):
            named.append((subject.at_service(service, "image"), service.settings.get("image")))
    for keys in (("environment", "docker_image"), ("verifier", "environment", "docker_image")):
        named.append((subject.at_setting(*keys), subject.setting(*keys)))
    for where, image in named:
        if image and "@sha256:" not in str(image):
            said = f"The image {image} has no digest, so it can change under the same name."
            yield Hit(where, said, "low" if "$" in str(image) else None)


def _loose(packages: list[str], pin: str) -> list[str]:
    """Local paths are pinned by being there, and a variable may hold a version."""
    pinned = re.compile(rf"{pin}|^[./~]|\$|\.(deb|tgz|tar\.gz)$")
    return [each for each in packages if each and not pinned.search(each)]


def _listed_in(subject: Subject, command: ShellCommand, files: list[str]) -> list[str]:
    places, built = [command.absolute(file) for file in files], subject.agent_files
    paths = [subject.locate(p, command.path) or (built[p].source if p in built else "") for p in places]
    texts = [subject.files.text(path) or "" for path in paths]
    lines = [re.split(r"(^|\s)#|;|\s--|\\$", line)[0].strip() for text in texts for line in text.split("\n")]
    return [line for line in lines if not line.startswith("-")]


def _unpinned(subject: Subject, command: ShellCommand) -> Iterator[str]:
    words = command.arguments
    if {"--no-index", "--offline", "--require-hashes"} & set(command.words):
        return
    for wrapper in command.wrappers:
        if wrapper[0] in ("uv", "uvx", "pipx") and not values(wrapper, "--constraints", "--exclude-newer"):
            extras = values(wrapper, "--with", "-w", "--from", "--spec")
            asked = [package for each in extras for package in re.split(r",(?=\w)", each)]
            asked += _listed_in(subject, command, values(wrapper, "--with-requirements"))
            provided = {re.split(r"[^\w.-]", each)[0] for each in asked}
            names_package = wrapper[:2] != ["uv", "run"] and not values(wrapper, "--from", "--spec")
            if names_package and wrapper[-1] not in {*provided, "python", "python3"}:
                asked.append(wrapper[-1])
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


@rule("SG013", "medium", (6,), "Unpinned installs while verifying", repositories=True)
def _installs(subject: Subject) -> Iterator[Hit]:
    """Fix: Install these when the verifier's image is built, or give each an exact version."""
    testing = [job for job in subject.jobs if any(command.runs_tests for command in job)]
    commands = subject.commands if subject.is_task else [command for job in testing for command in job]
    for command in commands:
        if loose := list(_unpinned(subject, command)):
            yield Hit(command, f"Installed without an exact version while verifying: {some(loose)}.")
        elif subject.is_task and _installs_project(subject, command):
            said = "The agent's project is installed while verifying, with the build code and versions that it names."
            yield Hit(command, said)


def _installs_project(subject: Subject, command: ShellCommand) -> bool:
    words = command.arguments
    if "pip" not in (command.program, *words[:1]) or "install" not in words or "--no-deps" in words:
        return False
    local = [word.partition("[")[0] for word in words if re.fullmatch(r"(\.|/[\w/-]+)(\[.*\])?", word)]
    options = values(
        words, "--target", "-t", "--prefix", "--python", "-p", "--find-links", "-f", "--cache-dir"
    )
    return any(each not in options and is_agents(subject, command.absolute(each)) for each in local)


def code_sources(command: ShellCommand) -> set[ShellCommand]:
    """Return the commands whose output this one runs as code."""
    python, words = command.python, command.arguments
    interprets = command.program in (*SHELLS, "perl", "ruby", "node")
    code = "".join(words[1:2]) if words[:1] and re.fullmatch(r"-\w*c", words[0]) else "".join(words[:1])
    from_stdin = interprets and (not operands(words) or {"-s", "-", "/dev/stdin"} & set(words))
    if from_stdin or (python and python.mode == "-"):
        echoed = [each for c in command.piped if c.program in ("echo", "printf") for each in c.inputs]
        piped = {*command.piped, *echoed} if command.stdin is None else set()
        return piped | command.inputs if "$OUTPUT" in (*command.reads, command.stdin) else piped
    if (interprets or command.program in ("eval", "source", ".")) and code == "$OUTPUT":
        return command.inputs | behind(command.inputs, guards=False)
    return command.inputs if python and python.what == "$OUTPUT" else set()


@rule("SG014", "medium", (3, 7), "A download is piped to a shell", repositories=True)
def _piped_downloads(subject: Subject) -> Iterator[Hit]:
    """Fix: Download to a file and check its SHA-256 before running it, or install a pinned package."""
    for command in (*subject.commands, *subject.build_commands):
        if downloads := [each for each in code_sources(command) if each.program in ("curl", "wget")]:
            first = min(downloads, key=lambda each: each.line)
            yield Hit(first, f"What {first.program} downloads goes straight to {command.program}, unchecked.")
