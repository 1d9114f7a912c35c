"""Where a release goes, on which terms, and whether it may: all that can be known before the build."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from hubkernels.errors import HubError, ProjectError, ReleaseError
from hubkernels.hub.answers import RepoState, Visibility
from hubkernels.hub.connection import Hub
from hubkernels.hub.failures import RequestFailure
from hubkernels.hub.snapshot import Snapshot
from hubkernels.hub.writing import card_objection, check_write, create_repo, delete_repo
from hubkernels.project.manifest import General
from hubkernels.publisher.template import TEMPLATE_FILE
from hubkernels.release.card import split_front_matter
from hubkernels.release.versions import version_branches

_READERS = {
    "public": "anyone who reaches that hub",
    "gated": "anyone who is granted access",
    "private": "only its owner's tokens",
}


@dataclass(frozen=True)
class Destination:
    hub: Hub
    repo_id: str
    branch: str
    # These are the options of `publish`.
    private: bool = False
    dry_run: bool = False
    pr: bool = False
    prune: bool = False
    allow_breaking: bool = False
    overwrite_card: bool = False

    def exists(self) -> bool:
        return self._state() is not None

    def visibility(self) -> Visibility:
        """That of the repository, or that which a new one gets."""
        state = self._state()
        return state.visibility if state else "private" if self.private else "public"

    def describe(self, visibility: Visibility) -> str:
        where = f"{self.branch} of {self.repo_id} at {self.hub.directory or self.hub.endpoint}"
        return f"{where}, which is {visibility}: {_READERS[visibility]} can read it"

    def _state(self) -> RepoState | None:
        """Also refuses to put in public what is meant to be private."""
        info = self.hub.find(self.repo_id)
        if self.private and info and info.visibility != "private":
            raise ReleaseError(
                f"{self.repo_id} exists and is public, and --private applies only to a new repository.",
                "Make it private in its settings, publish under another --repo, or leave out --private.",
            )
        return info

    def create(self) -> bool:
        """False if it was there already: a rival made it, or a try of ours whose answer was lost."""
        try:
            self.hub.retrying(lambda: create_repo(self.hub, self.repo_id, private=self.private))
        except RequestFailure as failure:
            # A name that a model has is a conflict too.
            if failure.status == HTTPStatus.CONFLICT and self.exists():
                return False
            raise
        return True

    def branches(self) -> dict[str, str]:
        """Each branch's commit. Also refuses a tag in the place of ours."""
        refs = self.hub.refs(self.repo_id)
        if self.branch in refs.tags and self.branch not in refs.branches:
            raise ReleaseError(
                f"{self.repo_id} has a tag named {self.branch}, so it cannot get a branch of that name.",
                "Clients look for a version among the branches. Delete the tag, or publish another version.",
            )
        return refs.branches

    def require_kernel(self, general: General, branches: dict[str, str], folder: Path) -> None:
        """Refuses the repository of another kernel. A new branch is compared with the newest version."""
        names = [self.branch, *version_branches(branches)]
        branch = next((name for name in names if name in branches), None)
        if branch is None or (self.allow_breaking and self.prune):
            return
        for variant in Snapshot(self.hub, self.repo_id, branches[branch], folder).variant_folders():
            metadata = variant.metadata_or_empty
            if metadata.module == general.module:
                return
            if metadata.name:
                raise ReleaseError(
                    f"{branch} of {self.repo_id} holds the kernel {metadata.name}, and this project is"
                    f" {general.name}: the names differ.",
                    "Check --repo. To rename the kernel on purpose, pass both --allow-breaking and --prune.",
                )

    def require_valid_card(self, card: str) -> None:
        """The hub has rules only for the front matter, so the rest stays here."""
        front_matter, _ = split_front_matter(card)
        if front_matter and (objection := card_objection(self.hub, f"---\n{front_matter}---\n")):
            raise ProjectError(
                f"The hub refuses the front matter of {TEMPLATE_FILE} ({objection}).",
                "Correct the lines between the two `---`.",
            )

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Proves the right to publish. For a new repository, only creating it does.

        If the release then fails, a repository that was made for it and is still untouched goes again.
        """
        hub, repo_id = self.hub, self.repo_id
        is_ours = not self.exists() and self.create()
        branches = self.branches()
        if not is_ours:
            check_write(hub, repo_id, self.branch if self.branch in branches else "main", pr=self.pr)
        try:
            yield
        except BaseException:
            with suppress(HubError):
                if is_ours and self._is_untouched(branches.get("main")):
                    delete_repo(hub, repo_id)
            raise

    def _is_untouched(self, first_commit: str | None) -> bool:
        refs = self.hub.refs(self.repo_id)
        if refs.tags or refs.branches != {"main": first_commit}:
            return False
        try:
            self.hub.info(self.repo_id, "refs/pr/1")  # A pull request moves no branch.
        except RequestFailure as failure:
            return failure.code == "RevisionNotFound"
        return False
