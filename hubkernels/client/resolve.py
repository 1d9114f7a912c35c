"""From a repository and a version to a variant in the cache, with as few requests as can be.

The notes, each for one hub: `heads` has the branches' commits, `trust` the commits that were fetched while
their publisher was trusted, and `loaded` the last commit of each branch that arrived whole.
"""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from huggingface_hub import constants

from hubkernels.client.choice import Choice, Chooser
from hubkernels.client.files import CachedFolder, UnwritableCache
from hubkernels.client.from_source import build_now, built_before
from hubkernels.errors import LoadError, UsageError
from hubkernels.hub.failures import RequestFailure
from hubkernels.hub.names import checked_endpoint, choose_version, is_commit
from hubkernels.release.versions import versions_in
from hubkernels.targets.machine import Machine

if TYPE_CHECKING:
    from hubkernels.hub.connection import Hub

logger = logging.getLogger("hubkernels")

RECHECK_SECONDS = 300
OUTAGE_SECONDS = 60  # How long a process leaves a failed hub alone, unless the hub names a time.

_down_until: dict[str, float] = {}
_warned: set[tuple[str, ...]] = set()


class LoadRequest(NamedTuple):
    repo_id: str
    version: int | None = None
    revision: str | None = None
    trusted: bool = False  # By the caller. Otherwise the hub must vouch for the publisher.
    check_arch: bool = True
    build: bool = False

    @property
    def pinned(self) -> bool:
        return self.revision is not None and is_commit(self.revision)

    def pinned_heads(self) -> dict[str, str]:
        """A commit stands for itself, with no request."""
        return {self.revision: self.revision} if self.revision and self.pinned else {}

    def ask_heads(self, hub: Hub) -> dict[str, str]:
        """The commit of the revision or, with none, of each branch."""
        if self.revision is None:
            return hub.branches(self.repo_id)
        return self.pinned_heads() or {self.revision: hub.info(self.repo_id, self.revision).commit}

    def candidates(self, heads: dict[str, str]) -> list[tuple[str, str]]:
        """The branches that may serve, with their commits, best first."""
        if self.revision is not None:
            names = [self.revision]
        else:
            names = [f"v{each}" for each in versions_in(heads) if self.version in (None, each)]
        return [(name, heads[name]) for name in names if name in heads]


class Resolver:
    def __init__(self, request: LoadRequest, machine: Machine, hasty: bool) -> None:
        self.request, self.machine, self.hasty = request, machine, hasty
        self.endpoint = checked_endpoint()  # The token is looked for only if a request is due.
        self.chooser = Chooser(request.repo_id, machine, request.check_arch)
        self.cache = self.chooser.cache
        self.trust = self.cache.read("trust", self.endpoint)
        self.head: tuple[str, str] | None = None  # The branch and commit that `resolve` found up to date.

    def resolve(self) -> CachedFolder:
        choice = self._recently_checked() or self._from_hub_or_cache()
        assert choice.variant
        for caveat in choice.caveats():
            _warn_once(f"{self.request.repo_id}: {caveat}", self.request.repo_id, caveat)
        return choice.variant

    def release_before(self, variant: CachedFolder) -> CachedFolder | None:
        """The cached release that `variant` is an update of."""
        spare = self._spare.variant if self._spare else None
        return spare if spare and spare.commit != variant.commit else None

    def note_whole(self) -> None:
        """What `resolve` returned has its dependencies too, so it is what later outages load."""
        if self.head is None or self.request.pinned:
            return
        name, commit = self.head
        loaded = self.cache.read("loaded", self.endpoint, self.machine)
        if loaded.get(name) != commit:
            self.cache.write("loaded", self.endpoint, self.machine, note={**loaded, name: commit})

    def note_outage(self, failure: RequestFailure) -> None:
        _down_until[self.endpoint] = time.monotonic() + (failure.fault.pause or OUTAGE_SECONDS)
        _warn_once(
            f"The hub at {self.endpoint} is not available ({failure.detail})."
            f" {self.request.repo_id} and later kernels load from the cache, and may be out of date.",
            self.endpoint,
        )

    def _recently_checked(self) -> Choice | None:
        """What the hub said a moment ago, if that is enough to load."""
        heads = self.request.pinned_heads()
        if not heads:
            note = self.cache.read("heads", self.endpoint, self.request.revision)
            trust_is_recent = self.request.trusted or _is_recent(self.trust.get("time"))
            if not _is_recent(note.get("time")) or not trust_is_recent:
                return None
            heads = note["commits"]
        candidates = self.request.candidates(heads)
        for name, commit in candidates:
            choice = self.chooser.remembered(commit)
            if choice is None or (choice.variant and not self._may_run(commit)):
                return None
            if choice.variant:
                self.head = name, commit
                return choice
        if candidates and self._may_run(candidates[0][1]):  # None of them has a variant that fits.
            return self._built(candidates[0][1])
        return None

    def _from_hub_or_cache(self) -> Choice:
        from hubkernels.hub.connection import default_hub

        spare = self._spare
        is_offline = constants.is_offline_mode()
        if spare and (is_offline or time.monotonic() < _down_until.get(self.endpoint, 0)):
            return spare
        try:
            return self._from_hub(replace(default_hub(), hasty=self.hasty or spare is not None))
        except UnwritableCache as error:
            if spare is None:
                raise
            _warn_once(f"{error.cause} Its earlier release loads instead.", self.request.repo_id)
        except RequestFailure as failure:
            if failure.is_refusal:
                raise
            if spare is None:
                self._refuse_unvouched(failure)
                raise
            self.note_outage(failure)
        return spare

    @cached_property
    def _spare(self) -> Choice | None:
        """What to load if the hub fails."""
        return self._best_cached(self._may_run)

    def _best_cached(self, allowed: Callable[[str], bool]) -> Choice | None:
        # Our own note comes before the cache's refs, which may name a release that is not whole yet.
        loaded = self.cache.read("loaded", self.endpoint, self.machine)
        records = [self.request.pinned_heads(), loaded, self.cache.versions()]
        for name, _ in self.request.candidates(records[0] | records[1] | records[2]):
            for record in records:
                if name not in record or not allowed(record[name]):
                    continue
                choice = self.chooser.cached(record[name])
                if choice and choice.variant:
                    return choice
                if built := self._built(record[name]):
                    return built
        return None

    def _refuse_unvouched(self, failure: RequestFailure) -> None:
        if not self.request.trusted and self._best_cached(lambda commit: True):
            raise LoadError(
                f"{self.request.repo_id} is in the cache, but the hub at {self.endpoint} is not available"
                f" ({failure.detail}) to say whether its publisher is trusted.",
                "If you trust its code, pass trust_remote_code=True.",
            ) from failure

    def _from_hub(self, hub: Hub) -> Choice:
        request = self.request
        heads = self._ask_heads_and_trust(hub)
        if request.revision is None:
            choose_version(request.repo_id, heads, request.version)
        candidates = request.candidates(heads)
        newest, its_commit = candidates[0]
        known = {name: self.chooser.remembered(commit) for name, commit in candidates}
        misfits = {name: choice for name, choice in known.items() if choice and not choice.variant}
        if len(misfits) == len(candidates) and (built := self._built(its_commit)):
            return self._record(newest, its_commit, built)
        # A remembered misfit is asked about last: a package that was missing may be there now.
        for name, commit in sorted(candidates, key=lambda each: each[0] in misfits):
            choice = known[name]
            if not (choice and choice.variant):
                choice = self.chooser.choose(hub, commit)
            if choice.variant:
                return self._record(name, commit, choice)
            misfits[name] = choice
        if request.build and (built := build_now(hub, self.chooser, its_commit)):
            return self._record(newest, its_commit, built)
        from hubkernels.client.advice import no_variant_error

        raise no_variant_error(hub, self.chooser, newest, its_commit, misfits, request.build)

    def _ask_heads_and_trust(self, hub: Hub) -> dict[str, str]:
        """Both questions go out together. A refusal of either counts even if the other meets an outage."""
        from hubkernels.hub.transport import in_background

        request = self.request
        heads = in_background(lambda: request.ask_heads(hub))

        def raise_if_heads_refused() -> None:
            failure = heads.exception()
            if isinstance(failure, RequestFailure) and failure.is_refusal:
                raise failure

        try:
            vouched = request.trusted or hub.trusts_publisher(request.repo_id)
        except RequestFailure as failure:
            if not failure.is_refusal:
                raise_if_heads_refused()
            raise
        if not vouched:
            self.cache.write("trust", self.endpoint, note={})
            raise_if_heads_refused()  # Such as a misspelt name, which trusting would not help.
            raise LoadError(
                f"{request.repo_id} is not from a trusted publisher.",
                "Loading a kernel runs its code. If you trust it, pass trust_remote_code=True.",
            )
        commits = heads.result()
        if not request.pinned:
            note = {"time": time.time(), "commits": commits}
            self.cache.write("heads", self.endpoint, request.revision, note=note)
        return commits

    def _record(self, name: str, commit: str, choice: Choice) -> Choice:
        self.head = name, commit
        self.cache.record_version(name, commit)
        if not self.request.trusted:
            commits = sorted({*self.cache.read("trust", self.endpoint).get("commits", ()), commit})
            self.cache.write("trust", self.endpoint, note={"time": time.time(), "commits": commits})
        return choice

    def _built(self, commit: str) -> Choice | None:
        return built_before(self.chooser, commit) if self.request.build else None

    def _may_run(self, commit: str) -> bool:
        return self.request.trusted or commit in self.trust.get("commits", ())


def _is_recent(moment: float | None) -> bool:
    setting = os.environ.get("HUBKERNELS_RECHECK_SECONDS") or str(RECHECK_SECONDS)
    if not setting.strip().isdecimal():
        raise UsageError(
            f"HUBKERNELS_RECHECK_SECONDS is {setting!r}.", "Set it to a whole number, 0 or more."
        )
    return moment is not None and 0 <= time.time() - moment < int(setting)


def _warn_once(text: str, *subject: str) -> None:
    if subject not in _warned:
        _warned.add(subject)
        logger.warning(text)
