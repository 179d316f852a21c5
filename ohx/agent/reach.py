"""What an agent's sandbox opens and closes, for one repository under one policy."""

import os
import shutil
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.generated import install_products
from ohx.agent.policy import Policy, as_pattern
from ohx.core.contract import Contract
from ohx.core.errors import SetupError
from ohx.core.paths import ancestors
from ohx.gate.context import Context
from ohx.gate.task_files import inside
from ohx.gate.tasks import paths_of
from ohx.git.hook_places import AGENT_SETTINGS, hooks_folder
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


def reach_in(context: Context, contract: Contract, policy: Policy, policy_file: Path | None) -> Reach:
    repository, top = context.repository, context.repository.top
    folder = top / contract.terms.layout.folder
    tests = [
        real(folder / os.path.expanduser(p))
        for task in contract.terms.tasks
        if task.hidden
        for p in paths_of(context, task)["hidden"]
    ]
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
    return granted(
        Reach(
            environment=environment,
            programs=os.path.dirname(contract.terms.environment.python),
            import_roots=contract.terms.layout.import_roots,
            hidden=tuple(
                path for path in out_of_reach if inside(path, top) is None and not path.is_relative_to("/etc")
            ),
            secret=tuple(private[:1]),
            closed=tuple(
                {
                    name: None
                    for path in (*closed, *environment)
                    if (name := inside(path, top)) and name[:5] != ".git/"
                }
            ),
            masked=tuple(name for path in private if (name := inside(path, top)) and os.path.lexists(path)),
            generated=install_products(context, contract.suite),
            ignored_reads=_in_workspace(policy.allow.read, top),
            ignored_writes=_in_workspace(policy.allow.write, top),
        ),
        policy,
        top,
        [*out_of_reach, *map(real, environment)],
    )


def _in_workspace(entries: tuple[str, ...], top: Path) -> tuple[str, ...]:
    """The entries of `allow.read` or `allow.write` that are about the workspace, as .gitignore patterns."""
    patterns = []
    for text in entries:
        if not text.startswith(("/", "~", "../")):
            patterns.append(as_pattern(text))
        elif name := inside(top / os.path.expanduser(text), top):
            patterns.append(f"/{name}")
    return tuple(patterns)


def granted(reach: Reach, policy: Policy, top: Path, guarded: list[Path]) -> Reach:
    """With the policy's paths. None may open what is `guarded`."""
    found: dict[str, dict[Path, str]] = {"read": {}, "write": {}}
    for kind, paths in found.items():
        for text in getattr(policy.allow, kind):
            path = Path(os.path.abspath(top / os.path.expanduser(text)))
            place = real(path)
            if inside(place, top) is not None or not os.path.exists(path):
                continue
            opened = [
                each
                for each in guarded
                if place.is_relative_to(each) and (kind == "write" or each in reach.hidden)
            ]
            # Whoever can write to a folder can swap what lies in it, hidden or not.
            opened += [
                each for each in (*guarded, *homes(), top) if kind == "write" and each.is_relative_to(place)
            ]
            if opened or place in homes():
                cause = f"`allow.{kind}` names {text}, which would put {(opened or [place])[0]} within the agent's reach."
                raise SetupError(
                    "policy-too-wide", cause, "Name the folders that the agent needs, one by one."
                )
            paths[path] = f"allow.{kind}: {text}"
    return replace(reach, readable=found["read"], writable=found["write"])


def find_program(reach: Reach, name: str, search: str, top: Path) -> None:
    """Says so early if the sandbox would not find it."""
    found = shutil.which(name, path=search)
    if found is None:
        raise SetupError("no-command", f"There is no program called {name}.", "Check the command after `--`.")
    open_ = [real(path) for path in (*SYSTEM, top, *reach.environment, *reach.readable, *reach.writable)]
    for place in (real(Path(found).absolute().parent), real(found).parent):
        if not any(place.is_relative_to(folder) for folder in open_):
            cause = f"{name} lies in {place}, which the sandbox does not show."
            raise SetupError(
                "command-hidden", cause, "Add that folder to `read` under [allow] in a --policy file."
            )
