"""What an agent's sandbox opens and closes, for one repository under one policy."""

import os
import shutil
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.generated import install_products
from ohx.agent.policy import Allow, Policy, as_pattern
from ohx.core.contract import Contract
from ohx.core.errors import SetupError
from ohx.core.paths import ancestors, join
from ohx.gate.public import Context, kept_from_agents, paths_of
from ohx.git.hook_places import AGENT_SETTINGS, hooks_folder
from ohx.sandbox.launch import PLAIN_PATH
from ohx.sandbox.view import SYSTEM, homes, real
from ohx.store.ssh_signer import SETTING

# Files of the working tree that decide whether a hook runs.
_HOOK_SETTINGS = (
    *AGENT_SETTINGS.values(),
    ".claude/settings.json",
    ".pre-commit-config.yaml",
    ".husky",
    "lefthook.yml",
)
_GIT_SETTINGS = (".gitconfig", ".config/git", ".git-credentials")


class Reach(Struct, frozen=True, kw_only=True):
    environment: tuple[Path, ...] = ()  # the project's, read-only
    programs: str = ""  # put in front of PATH
    import_roots: tuple[str, ...] = ()  # in the workspace
    readable: dict[Path, str] = {}  # each with its rule
    writable: dict[Path, str] = {}
    hidden: tuple[Path, ...] = ()
    secret: tuple[Path, ...] = ()
    closed: tuple[str, ...] = ()  # in the workspace, and never changed
    masked: tuple[str, ...] = ()  # in the workspace, and never seen
    # Git-ignored files that the agent gets: the products of an install by path, and the policy's by pattern.
    generated: tuple[str, ...] = ()
    ignored_reads: tuple[str, ...] = ()
    ignored_writes: tuple[str, ...] = ()
    locked: frozenset[str] = frozenset()  # the tests, and what serves them

    @property
    def search_path(self) -> str:
        return os.pathsep.join(filter(None, (self.programs, os.environ.get("PATH"), PLAIN_PATH)))


def reach_in(context: Context, contract: Contract, policy: Policy, policy_file: Path | None) -> Reach:
    repository, top = context.repository, context.repository.top
    folder = top / contract.terms.layout.folder
    tests = [
        real(folder / os.path.expanduser(p))
        for task in contract.terms.tasks
        for kind, paths in paths_of(context.store, task).items()
        if kind in ("hidden", "held_back")
        for p in paths
    ]
    tests += map(real, kept_from_agents(context, contract))
    key = repository.config(SETTING)
    keys = [real(top / os.path.expanduser(key).removesuffix(".pub"))] if key else []
    hooks = hooks_folder(repository, "pre-push")
    settings = [*(home / name for home in homes() for name in _GIT_SETTINGS), *repository.config_files()]
    closed = [hooks, *settings, *(top / name for name in _HOOK_SETTINGS), *filter(None, [policy_file])]
    closed += [top / path / ".git" for path in repository.submodule_paths()]
    if excludes := repository.config("core.excludesFile"):
        closed.append(top / os.path.expanduser(excludes))
    # A hook is often a link to a script in the tree.
    closed += [hook for hook in hooks.glob("*") if hook.is_symlink()]
    # From the project's folder, git would take a nearer repository for the real one.
    closed += [top / above / ".git" for above in ancestors(repository.prefix)[:-1]]
    environment = tuple(map(Path, contract.terms.environment.readable))
    private = [real(context.store.home), *keys, *tests]
    out_of_reach = [*private, repository.common_dir, real(hooks), *map(real, settings)]
    closed_names = [name for path in (*closed, *environment) if (name := _inside(path, top))]
    outside = [path for path in out_of_reach if _inside(path, top) is None]
    reach = Reach(
        environment=environment,
        programs=os.path.dirname(contract.terms.environment.python),
        import_roots=contract.terms.layout.import_roots,
        hidden=tuple(path for path in outside if not path.is_relative_to("/etc")),
        secret=tuple(private[:1]),
        closed=tuple(name for name in dict.fromkeys(closed_names) if not name.startswith(".git/")),
        masked=tuple(name for path in private if (name := _inside(path, top)) and os.path.lexists(path)),
        generated=install_products(contract, context.read),
        ignored_reads=_in_workspace(policy.allow.read, top),
        ignored_writes=_in_workspace(policy.allow.write, top),
        locked=contract.locked,
    )
    return granted(reach, policy.allow, top, [*out_of_reach, *map(real, environment)], workspace=top)


def _inside(path: Path, top: Path) -> str | None:
    path, top = real(path), real(top)
    return join(str(path.relative_to(top))) if path.is_relative_to(top) else None


def _in_workspace(entries: tuple[str, ...], top: Path) -> tuple[str, ...]:
    """The entries of `allow.read` or `allow.write` that are about the workspace, as .gitignore patterns."""
    patterns = []
    for text in entries:
        if not text.startswith(("/", "~", "../")):
            patterns.append(as_pattern(text))
        elif name := _inside(top / os.path.expanduser(text), top):
            patterns.append(f"/{name}")
    return tuple(patterns)


def granted(
    reach: Reach, allow: Allow, base: Path, guarded: list[Path], workspace: Path | None = None
) -> Reach:
    """Adds the policy's paths outside the workspace, which start at `base`. None may open what is `guarded`."""
    readable: dict[Path, str] = {}
    writable: dict[Path, str] = {}
    kept_whole = [workspace] if workspace else []
    for kind, entries, rules in (("read", allow.read, readable), ("write", allow.write, writable)):
        for text in entries:
            path = Path(os.path.abspath(base / os.path.expanduser(text)))
            place = real(path)
            if (workspace and place.is_relative_to(real(workspace))) or not os.path.exists(path):
                continue
            opened = [each for each in guarded if place.is_relative_to(each)]
            if kind == "read":
                opened = [each for each in opened if each in reach.hidden]
            else:  # Whoever can write to a folder can swap what lies in it, hidden or not.
                opened += [each for each in (*guarded, *homes(), *kept_whole) if each.is_relative_to(place)]
            if opened or place in homes():
                cause = f"`allow.{kind}` names {text}, which would put {(opened or [place])[0]} within the agent's reach."
                remedy = "Name the folders that the agent needs, one by one."
                raise SetupError("policy-too-wide", cause, remedy)
            rules[path] = f"allow.{kind}: {text}"
    return replace(reach, readable=readable, writable=writable)


def require_program(reach: Reach, name: str, *also_visible: Path) -> None:
    """Refuses a program that the sandbox would not find, since its own error would not say why."""
    if "/" in name and not name.startswith("/"):
        return  # It lies in the workspace.
    found = shutil.which(name, path=reach.search_path)
    if found is None:
        raise SetupError("no-command", f"There is no program called {name}.", "Check the command after `--`.")
    visible = (*SYSTEM, *also_visible, *reach.environment, *reach.readable, *reach.writable)
    for place in (real(Path(found).absolute().parent), real(found).parent):
        if not any(place.is_relative_to(real(folder)) for folder in visible):
            cause = f"{name} lies in {place}, which the sandbox does not show."
            remedy = "Add that folder to `read` under [allow] in a --policy file."
            raise SetupError("command-hidden", cause, remedy)
