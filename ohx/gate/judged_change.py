"""Whether a revision is the change that an approval was given for."""

import functools
from collections.abc import Callable, Collection

from ohx.core.binding import Binding, ProjectName
from ohx.core.tree import Revision
from ohx.gate.binding import Files, edited_since, merged_in, version_of
from ohx.git.first_parents import versions_along
from ohx.git.repository import Repository

_NAMED = 3


class JudgedChange:
    def __init__(
        self,
        repository: Repository,
        revision: Revision,
        folder: str,
        base: Callable[[], str | None],
        standing: Collection[str] | None = None,
        target: str | None = None,
    ) -> None:
        """`base` finds the trusted commit that it builds on. `standing` are the losses that block it, if known.

        `target` is the commit that it is to be merged into, where that gives the contract.
        """
        self.repository, self.revision, self._folder = repository, revision, folder
        self._base, self._standing = functools.cache(base), standing
        self._target = target

    def is_approved_by(
        self, commit: str, project: ProjectName | None, binding: Binding | None, lifts: Collection[str]
    ) -> tuple[bool, str | None]:
        """Whether an approval of `commit` holds here. If not, a reason, unless it is about other work."""
        said = f"The approval of commit {commit[:10]}"
        if commit != self.revision.commit:
            if project is None or binding is None:
                return False, None  # An earlier version signed it, for one commit.
            base = functools.cache(lambda: self._base_after(binding))
            edits = edited_since(binding, self.revision.files, base, self.repository.read)
            if first := next(edits, None):
                if project.folder != self._folder or not self._is_about(commit, binding, lifts):
                    return False, None
                edited = sorted([first, *edits])
                more = f" and {len(edited) - _NAMED} more" if len(edited) > _NAMED else ""
                return (
                    False,
                    f"{said} is void: {', '.join(edited[:_NAMED])}{more} changed after it was given.",
                )
            if not self._shares_history(project, binding):
                return False, f"{said} is for another repository."
        if project is not None and project.folder != self._folder:
            where = f"in {project.folder}/" if project.folder else "at the top of the repository"
            return False, f"{said} is for another project, the one {where}."
        if binding and (merged := self._merged_in(binding)):
            why = f"{said} is spent: commit {merged[:10]} merged its change."
            return False, why if self._is_about(commit, binding, lifts) else None
        return True, None

    def _merged_in(self, binding: Binding) -> str | None:
        """The commit of the target branch that has the change. After a revert, the change needs a new approval."""
        repository = self.repository
        changed = {path: bound for path, bound in binding.files.items() if bound.patch}
        if not changed or not self._target or not repository.has_commit(binding.base):
            return None
        history = versions_along(repository, self._target, binding.base, list(changed))
        return merged_in(changed, reversed(list(history)), repository.read)

    @functools.cached_property
    def _tip(self) -> str:
        return self.revision.commit or self.repository.resolve("HEAD")

    @functools.cached_property
    def _base_files(self) -> Files | None:
        base = self._base()
        return self.repository.commit(base, measured=False).files if base else None

    def _base_after(self, binding: Binding) -> Files | None:
        """An older base would let the change take back what the approved one had."""
        if not any(bound.patch for bound in binding.files.values()):
            return None  # With no change of its own, it would follow the main branch for ever.
        base = self._base()
        return self._base_files if base and self.repository.is_ancestor(binding.base, base) else None

    def _shares_history(self, project: ProjectName, binding: Binding) -> bool:
        """A shallow clone lacks the first commit."""
        return any(self.repository.is_ancestor(each, self._tip) for each in (binding.base, project.root))

    def _is_about(self, commit: str, binding: Binding, lifts: Collection[str]) -> bool:
        """Whether a void approval is worth a word. This only chooses what to say."""
        if self._standing is not None:
            return any(loss in self._standing for loss in lifts)
        base, under, files = self._base(), self._base_files or {}, self.revision.files
        if self.repository.is_ancestor(commit, self._tip):
            return not (base and self.repository.is_ancestor(commit, base))
        return any(
            bound.patch and version_of(files.get(path)) == bound.version != version_of(under.get(path))
            for path, bound in binding.files.items()
        )
