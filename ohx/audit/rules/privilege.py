"""What the agent's container may do, and whom it is shared with."""

import re
from collections.abc import Iterator

from ohx.audit.layout import ComposeService
from ohx.audit.model import FileLine
from ohx.audit.reading.settings import document
from ohx.audit.rules.rule import Hit, rule, some
from ohx.audit.rules.startup import is_closed
from ohx.audit.subject import Subject
from ohx.formats.shell.commands import values
from ohx.formats.text import table
from ohx.formats.values import listed, truth

_SOCKET = re.compile(r"(docker|containerd|podman)\.sock")
_NAMESPACES = {"network_mode": "network", "pid": "processes", "ipc": "IPC", "userns_mode": "users"}
_UNPRIVILEGED_IMAGE = re.compile(r"nonroot|unprivileged|rootless|jupyter/|bitnami/|micromamba")


@rule("SG003", "medium", (8,), "The agent is root")
def _root(subject: Subject) -> Iterator[Hit]:
    """Fix: End the Dockerfile with an unprivileged USER, or set `user` under [agent]."""
    image, stage, service = subject.agent_image, subject.agent_stage, subject.agent_service
    if not subject.agent_is_root or (subject.kind == "harbor" and subject.settings is None):
        return
    if subject.setting("agent", "user") is not None:
        yield Hit(subject.at_setting("agent", "user"), "The task runs the agent as root.")
    elif service.settings.get("user"):
        yield Hit(subject.at_service(service, "user"), "The agent's service runs as root.")
    elif image and stage.user:
        yield Hit(
            FileLine(image.path, stage.user_line), "The image's last USER is root, so the agent is root."
        )
    elif image and image.build.stages:
        if not _UNPRIVILEGED_IMAGE.search(stage.image):
            said = "Neither the image's last stage nor the task names a user, so the agent is root."
            yield Hit(FileLine(image.path, stage.line), said)
    elif subject.setting("environment", "docker_image"):
        said = "The task names no user, so the agent is the prebuilt image's, which is usually root."
        yield Hit(subject.at_setting("docker_image"), said, "low")


def _grants(service: ComposeService) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the keys that lead to each privilege, and what it grants."""
    settings = service.settings
    if truth(settings.get("privileged")):
        yield ("privileged",), "runs in privileged mode"
    for key, what in _NAMESPACES.items():
        if settings.get(key) == "host":
            yield (key,), f"shares the host's {what}"
    if added := listed(settings.get("cap_add")):
        yield ("cap_add",), f"gets added capabilities: {some(map(str, added))}"
    if any("unconfined" in str(option) for option in listed(settings.get("security_opt"))):
        yield ("security_opt",), "runs unconfined"
    for source, *rest in service.volumes:
        if socket := _SOCKET.search(":".join([source, *rest])):
            yield ("volumes", socket[0]), "gets the container engine's socket"
        elif rest and source in ("/", "/var/run", "/run"):
            yield ("volumes",), f"mounts the host's {source}"


@rule("SG011", "high", (8,), "A container has the host's privileges", repositories=True)
def _privileged(subject: Subject) -> Iterator[Hit]:
    """Fix: Remove the setting. If a service needs it, keep that service out of the agent's reach."""
    task = ComposeService(subject.settings_path, "environment", table(subject.settings, "environment") or {})
    for service in (*subject.services, task):
        for keys, what in _grants(service):
            yield Hit(subject.at_service(service, *keys), f"The container `{service.name}` {what}.")
    for command in subject.commands:
        words = command.arguments
        if command.program in ("docker", "podman") and {"run", "create", "exec"} & set(words[:2]):
            as_service = {
                "privileged": bool({"--privileged", "--privileged=true"} & set(words)),
                "network_mode": "".join(values(words, "--network", "--net")),
                "pid": "".join(values(words, "--pid")),
                "cap_add": values(words, "--cap-add"),
                "security_opt": values(words, "--security-opt"),
                "volumes": values(words, "-v", "--volume", "--mount"),
            }
            for _, what in _grants(ComposeService(settings=as_service)):
                yield Hit(command, f"This container {what}.")
    for step in subject.build_steps:
        asks = "insecure" in step.flags.get("security", []) or "host" in step.flags.get("network", [])
        if step.name == "RUN" and asks:
            yield Hit(step, "This build step runs with the host's privileges or network.", "medium")
        elif step.name == "VOLUME" and _SOCKET.search(" ".join(step.words)):
            yield Hit(step, "The image expects the container engine's socket.", "medium")


def _forgery(subject: Subject) -> str:
    """Say how the format lets an agent that shares the container make up its result."""
    if subject.kind == "harbor":
        # Harbor deletes old reward files first, but ends no process, and leaves their folder open to every user.
        if is_closed(subject, "/logs/verifier") and not subject.agent_is_root:
            return (
                "Until the verifier closes /logs/verifier, a process left running can write a reward there."
            )
        return "A process left running can write the reward in /logs/verifier."
    # The tests get a terminal of their own, which is root's, unless the task asks for the agent's.
    shared = subject.agent_is_root or truth(subject.setting("run_tests_in_same_shell"))
    who = "a process left running" if shared else "any of the agent's code that the tests run"
    said = f"The result is parsed from the terminal's text, so {who} can print a pass"
    by_pytest = subject.setting("parser_name") in (None, "pytest")
    return f"{said}, and a skipped test counts as passed." if by_pytest else f"{said}."


@rule("SG024", "medium", (1,), "Agent and verifier share an environment")
def _shared(subject: Subject) -> Iterator[Hit]:
    """Fix: In Harbor, set `environment_mode = "separate"` under [verifier], and list what to hand over in `artifacts`."""
    if subject.settings is not None and not subject.separate:
        keys = ("verifier", "environment_mode") if subject.kind == "harbor" else ()
        said = "The verifier runs in the agent's container, with whatever the agent left there."
        yield Hit(subject.at_setting(*keys), f"{said} {_forgery(subject)}")


def _is_cut_off(subject: Subject) -> bool:
    service = subject.agent_service
    if mode := service.settings.get("network_mode"):
        return bool(mode == "none")
    defined, joined = (
        table(document(subject.files, service.path), "networks"),
        service.settings.get("networks"),
    )
    names = list(joined) if isinstance(joined, dict) else listed(joined) or ["default"]
    return all(truth((table(defined, str(each)) or {}).get("internal")) for each in names)


@rule("SG025", "low", (8,), "The agent has the network")
def _network(subject: Subject) -> Iterator[Hit]:
    """Fix: Set `network_mode` to "no-network" or "allowlist"; in a compose file, to "none"."""
    if subject.settings is None or _is_cut_off(subject):
        return
    for keys in (
        ("agent", "network_mode"),
        ("environment", "network_mode"),
        ("environment", "allow_internet"),
    ):
        if (value := subject.setting(*keys)) is not None:
            if value == "public" or truth(value):
                yield Hit(subject.at_setting(*keys), "The task gives the agent the whole network.")
            return
    where = subject.at_setting("environment") if subject.kind == "harbor" else subject.at_setting()
    yield Hit(where, "Nothing limits the agent's network, and it is open by default.")
