"""What the agent's container may do, and whom it is shared with."""

import re
from collections.abc import Iterator
from typing import Any

from ohx.audit.reading.settings import document, is_on, listed
from ohx.audit.rules.rule import Hit, Rule, some
from ohx.audit.subject import Subject
from ohx.formats.shell.commands import values
from ohx.formats.text import table

_SOCKET = re.compile(r"(docker|containerd|podman)\.sock")
_UNPRIVILEGED_IMAGE = re.compile(r"nonroot|unprivileged|rootless|jupyter/|bitnami/|micromamba")


def _root(subject: Subject) -> Iterator[Hit]:
    files, stage, (compose, key, service) = subject.files, subject.agent_stage, subject.agent_service
    user, settings = subject.agent_user.partition(":")[0], subject.settings_path
    if user not in ("", "root", "0") or (subject.kind == "harbor" and subject.settings is None):
        return
    if subject.setting("agent", "user") is not None:
        yield Hit(settings, files.line(settings, "agent", "user"), "The task runs the agent as root.")
    elif service.get("user"):
        yield Hit(compose, files.line(compose, key, "user"), "The agent's service runs as root.")
    elif subject.agent_image and user:
        yield Hit(
            subject.agent_image.path, stage.user_line, "The image's last USER is root, so the agent is root."
        )
    elif subject.agent_image and subject.agent_image.stages:
        if not _UNPRIVILEGED_IMAGE.search(stage.root_image):
            said = "Neither the image's last stage nor the task names a user, so the agent is root."
            yield Hit(subject.agent_image.path, stage.line, said)
    elif subject.setting("environment", "docker_image"):
        said = "The task names no user, so the agent is the prebuilt image's, which is usually root."
        yield Hit(settings, files.line(settings, "docker_image"), said, "low")


def _grants(service: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], str]]:
    """The keys that lead to each, and what it grants."""
    if is_on(service.get("privileged")):
        yield ("privileged",), "runs in privileged mode"
    for key, what in (
        ("network_mode", "network"),
        ("pid", "processes"),
        ("ipc", "IPC"),
        ("userns_mode", "users"),
    ):
        if service.get(key) == "host":
            yield (key,), f"shares the host's {what}"
    if added := listed(service.get("cap_add")):
        yield ("cap_add",), f"gets added capabilities: {some(map(str, added))}"
    if any("unconfined" in str(option) for option in listed(service.get("security_opt"))):
        yield ("security_opt",), "runs unconfined"
    for volume in listed(service.get("volumes")):
        source = str(volume.get("source") if isinstance(volume, dict) else volume)
        if socket := _SOCKET.search(source):
            yield ("volumes", socket[0]), "gets the container engine's socket"
        elif source.partition(":")[0] in ("/", "/var/run", "/run") and (
            ":" in source or isinstance(volume, dict)
        ):
            yield ("volumes",), f"mounts the host's {source.partition(':')[0]}"


def _privileged(subject: Subject) -> Iterator[Hit]:
    task = (subject.settings_path, "environment", table(subject.settings, "environment") or {})
    for path, key, service in (*subject.services, task):
        for keys, what in _grants(service):
            yield Hit(path, subject.files.line(path, key, *keys), f"The container `{key}` {what}.")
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
            for _, what in _grants(as_service):
                yield Hit(command.path, command.line, f"This container {what}.")
    for image in subject.images:
        for step in image.instructions:
            if step.name == "RUN" and {"--security=insecure", "--network=host"} & set(step.flags):
                yield Hit(
                    image.path,
                    step.line,
                    "This build step runs with the host's privileges or network.",
                    "medium",
                )
            elif step.name == "VOLUME" and _SOCKET.search(" ".join(step.words)):
                yield Hit(image.path, step.line, "The image expects the container engine's socket.", "medium")


def _shared(subject: Subject) -> Iterator[Hit]:
    path = subject.settings_path
    if subject.settings is not None and not subject.separate:
        line = subject.files.line(path, "verifier", "environment_mode") if subject.kind == "harbor" else 1
        yield Hit(
            path, line, "The verifier runs in the agent's container, with whatever the agent left there."
        )


def _is_cut_off(subject: Subject) -> bool:
    path, _, service = subject.agent_service
    if not path:
        return False
    defined = table(document(subject.files, path), "networks")
    joined = service.get("networks")
    names = list(joined) if isinstance(joined, dict) else listed(joined) or ["default"]
    internal = all(is_on((table(defined, str(each)) or {}).get("internal")) for each in names)
    return service.get("network_mode") == "none" or (internal and not service.get("network_mode"))


def _network(subject: Subject) -> Iterator[Hit]:
    path = subject.settings_path
    if subject.settings is None or _is_cut_off(subject):
        return
    for keys in (
        ("agent", "network_mode"),
        ("environment", "network_mode"),
        ("environment", "allow_internet"),
    ):
        if (value := subject.setting(*keys)) is not None:
            if value == "public" or is_on(value):
                yield Hit(
                    path, subject.files.line(path, *keys), "The task gives the agent the whole network."
                )
            return
    line = subject.files.line(path, "environment") if subject.kind == "harbor" else 1
    yield Hit(path, line, "Nothing limits the agent's network, and it is open by default.")


RULES = (
    Rule(
        "SG003",
        "medium",
        (8,),
        "The agent is root",
        "End the Dockerfile with an unprivileged USER, or set `user` under [agent].",
        _root,
    ),
    Rule(
        "SG011",
        "high",
        (8,),
        "A container has the host's privileges",
        "Remove the setting. If a service needs it, keep that service out of the agent's reach.",
        _privileged,
        repositories=True,
    ),
    Rule(
        "SG024",
        "medium",
        (1,),
        "Agent and verifier share an environment",
        'In Harbor, set `environment_mode = "separate"` under [verifier], and list what to hand over in `artifacts`.',
        _shared,
    ),
    Rule(
        "SG025",
        "low",
        (8,),
        "The agent has the network",
        'Set `network_mode` to "no-network" or "allowlist"; in a compose file, to "none".',
        _network,
    ),
)
