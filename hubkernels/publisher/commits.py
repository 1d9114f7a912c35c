"""Changes a branch in as few commits as the hub takes, each on a known parent.

A change is a list of steps. A step is never split, because a reader must not see a part of it.
"""

import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from hubkernels.errors import HubError
from hubkernels.hub.connection import Hub
from hubkernels.hub.failures import RequestFailure
from hubkernels.hub.snapshot import Snapshot
from hubkernels.hub.writing import create_commit
from hubkernels.release.layout import CASES_FOLDER, IN_PART, SOURCE_FOLDER, variant_of
from hubkernels.release.record import RECORD_FILE

T = TypeVar("T")
Step = dict[str, Path | None]  # The new content by path, or None to remove the file.

RACES = 20
BATCH_FILES = 100  # The Hub advises no more in a commit, and gives one 60 s.
SOURCE_MANIFEST = f"{SOURCE_FOLDER}/build.toml"
_CONFLICTS = (HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED)
_TIMEOUTS = (None, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.GATEWAY_TIMEOUT)  # None: no answer at all.


@dataclass(frozen=True)
class Changes:
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)

    def __str__(self) -> str:
        counts = {fate: len(paths) for fate, paths in vars(self).items() if paths}
        return ", ".join(f"{n} file{'s' * (n > 1)} {fate}" for fate, n in counts.items()) or "no change"

    @property
    def listing(self) -> str:
        return "\n".join(f"{fate:<8} {path}" for fate, paths in vars(self).items() for path in paths)


class Overtaken(HubError):
    def __init__(self) -> None:
        super().__init__("The branch has changed since it was read.", "Try again.")


class _TooLarge(Exception):
    """The hub may take the same steps in smaller commits."""


def until_committed(hub: Hub, repo_id: str, attempt: Callable[[Path], T]) -> T:
    """`attempt` reads the repository, with a folder for downloads, and writes. Overtaken, it starts over."""
    for race in range(RACES):
        try:
            with tempfile.TemporaryDirectory(prefix="hubkernels-") as folder:
                return attempt(Path(folder))
        except Overtaken:
            hub.progress.note(f"{repo_id} has changed meanwhile. Reading it again.")
            time.sleep(random.uniform(0, 0.1 * race))
    raise HubError(f"Others changed {repo_id} during each of {RACES} tries.", "Try again when they are done.")


def writes_of(changes: Changes, files: Mapping[str, Path]) -> Step:
    writes: Step = {path: files[path] for path in [*changes.added, *changes.changed]}
    return writes | dict.fromkeys(changes.removed)


def live_steps(changes: Changes, files: Mapping[str, Path], interim: Path, record: Path | None) -> list[Step]:
    """The steps for a branch that clients read, from the `interim` record to the final one."""
    variants: dict[str, Step] = defaultdict(dict)
    source: Step = {}
    cases: list[Step] = []
    last: Step = {RECORD_FILE: record}
    for path, file in writes_of(changes, files).items():
        if name := variant_of(path):
            variants[name][path] = file
        elif path.startswith(f"{SOURCE_FOLDER}/"):
            source[path] = file
        elif path.startswith(f"{CASES_FOLDER}/"):
            cases.append({path: file})
        else:
            last[path] = file

    # Removals wait for what replaces them. The largest goes first, so that a refusal comes early.
    ordered = sorted(variants.values(), key=lambda step: (not any(step.values()), -len(step)))
    return [{RECORD_FILE: interim}, *ordered, *_source_steps(source, files), *cases, last]


def _source_steps(source: Step, files: Mapping[str, Path]) -> list[Step]:
    """Clients build the source where no variant fits. While it lacks build.toml, they see none."""
    if len(source) < BATCH_FILES:
        return [source]
    others = [{path: file} for path, file in source.items() if path != SOURCE_MANIFEST]
    return [{SOURCE_MANIFEST: None}, *others, {SOURCE_MANIFEST: files.get(SOURCE_MANIFEST)}]


class BranchWriter:
    """Commits on top of `base`. With `pr`, its first commit opens a pull request that takes the others."""

    def __init__(self, base: Snapshot, branch: str, *, pr: bool = False) -> None:
        self.head = base.commit
        self.pull_request: str | None = None  # Its revision: refs/pr/1.
        self.pull_request_url: str | None = None
        self._base, self._branch, self._opens_pull_request = base, branch, pr
        self._written: Step = {}

    def write(self, steps: list[Step], title: str) -> None:
        """Raises Overtaken."""
        limit = BATCH_FILES
        while steps:
            batch, count = self._next_batch(steps, limit)
            left = sum(map(len, steps))
            self._base.hub.progress.activity(f"Uploading to {self._branch}: {left} files to go")
            try:
                if batch:
                    is_last = count == len(steps)
                    self._commit(batch, title if is_last else title + IN_PART, can_split=count > 1)
            except _TooLarge:
                limit = len(batch) // 2
                continue
            self._written |= batch
            steps = steps[count:]

    def _next_batch(self, steps: list[Step], limit: int) -> tuple[Step, int]:
        """What the first steps change, and how many they are: as many as fit, but at least one."""
        batch: Step = {}
        count = 0
        for step in steps:
            if count and len(batch | step) > limit:
                break
            batch |= step
            count += 1
        return {path: file for path, file in batch.items() if not self._has(path, file)}, count

    def _has(self, path: str, file: Path | None) -> bool:
        if path in self._written:
            return self._written[path] == file
        return is_done({path: file}, self._base)

    def _commit(self, batch: Step, title: str, can_split: bool) -> None:
        hub = self._base.hub
        failures: list[RequestFailure] = []

        def attempt() -> None:
            # A hub can apply a commit and fail to say so.
            if failures and self._has_landed(batch):
                return
            # One timeout can be chance, and is no reason to give up a single commit for several.
            if can_split and sum(each.status in _TIMEOUTS for each in failures) > 1:
                raise _TooLarge
            try:
                self._send(batch, title)
            except RequestFailure as failure:
                # An earlier try can complete so late that it is what this one conflicts with.
                if failures and failure.status in _CONFLICTS and self._has_landed(batch):
                    return
                failures.append(failure)
                raise

        try:
            hub.retrying(attempt)
        except RequestFailure as failure:
            if failure.status in _CONFLICTS or failure.code == "RevisionNotFound":
                raise Overtaken from failure
            is_too_large = failure.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            if is_too_large and can_split:
                raise _TooLarge from failure
            variant = variant_of(next(iter(batch)))
            if variant and len(batch) > 1 and (is_too_large or failure.status == HTTPStatus.GATEWAY_TIMEOUT):
                raise HubError(
                    f"{failure.cause} {variant} changes in {len(batch)} files, and they must be one commit,"
                    " or readers would get a mix of two builds.",
                    "Try again, or publish under a new version, which goes up in commits of any size.",
                ) from failure
            raise

    def _send(self, batch: Step, title: str) -> None:
        made = create_commit(
            self._base.hub,
            self._base.repo_id,
            self._branch,
            parent=self.head,
            title=title,
            added={path: file for path, file in batch.items() if file},
            removed=[path for path, file in batch.items() if not file],
            pr=self._opens_pull_request,
        )
        self.head = made.oid
        if self._opens_pull_request:
            self._opens_pull_request = False
            self.pull_request_url = str(made.pr_url)
            self.pull_request = self._branch = f"refs/pr/{self.pull_request_url.rpartition('/')[2]}"

    def _has_landed(self, batch: Step) -> bool:
        """Raises Overtaken if the branch has moved in any other way."""
        if self._opens_pull_request:  # No listed call finds a pull request, so this may open a second one.
            return False
        base = self._base
        head = base.hub.info(base.repo_id, self._branch).commit
        if head == self.head:
            return False
        now, written = base.at(head), self._written | batch
        untouched = {path: entry.content for path, entry in base.files.items() if path not in written}
        found = {path: entry.content for path, entry in now.files.items() if path not in written}
        if found != untouched or not is_done(written, now):
            raise Overtaken
        self.head = head
        return True


def is_done(step: Step, snapshot: Snapshot) -> bool:
    for path, file in step.items():
        if not (snapshot.holds(path, file) if file else path not in snapshot.files):
            return False
    return True
