"""The one loader: resolves a kernel and those it depends on, then has the stock client import them."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from hubkernels.client.stock import import_tree
from hubkernels.client.tree import Node, TreeResolver
from hubkernels.errors import LoadError, UsageError, file_errors
from hubkernels.hub.names import require_repo_id
from hubkernels.targets.machine import this_machine


def get_kernel(
    repo_id: str,
    *,
    version: int | None = None,
    revision: str | None = None,
    trust_remote_code: bool | Sequence[str] = False,
    build: bool = False,
    check_arch: bool = True,
) -> ModuleType:
    """Load a kernel from the hub at HF_ENDPOINT, or from the cache while the hub fails.

    Args:
        repo_id: ORG/NAME.
        version: The major version. Default: the newest that has a variant for this machine.
        revision: A branch, tag or commit, in place of a version.
        trust_remote_code: True, or a list of repositories, to load whether or not the hub trusts them.
        build: When no variant fits, build the source that the release carries, once, and cache the result.
        check_arch: False skips the check of the GPU code, for a kernel that has a fallback of its own.

    Raises:
        LoadError: Nothing fits, the publisher is not trusted, or the kernel does not import.
        HubError: The hub refused, or it failed and the cache has nothing to load.
        UsageError: An argument is wrong, or there is no such version.
    """
    _check_arguments(repo_id, version, revision, trust_remote_code)
    resolver = TreeResolver(this_machine(), trust_remote_code, check_arch, build)
    return _load(resolver.from_hub(repo_id, version, revision), resolver)


def load_folder(
    folder: str | os.PathLike[str], *, trust_remote_code: bool | Sequence[str] = False
) -> ModuleType:
    """Load a project, build or variant folder. Its dependencies load as in `get_kernel`."""
    _check_trust(trust_remote_code)
    resolver = TreeResolver(this_machine(), trust_remote_code)
    with file_errors():
        root = resolver.from_folder(Path(folder))
    return _load(root, resolver)


def _load(root: Node, resolver: TreeResolver) -> ModuleType:
    try:
        return _import(root, resolver)
    except LoadError as error:
        first_error = error
    # A failed check of the digest looks like any other error, so the cache may be damaged.
    repaired = [resolver.repair(folder) for folder in root.cached_folders()]
    if not repaired:
        raise first_error
    try:
        # Even if we found nothing to repair, another process may just have done it.
        return _import(root, resolver)
    except LoadError:
        if any(repaired):
            raise
    raise first_error


def _import(root: Node, resolver: TreeResolver) -> ModuleType:
    try:
        # On CUDA, our own check has taken the place of the stock one.
        check_arch = resolver.check_arch and not resolver.machine.cuda
        return import_tree(root, resolver.trust, check_arch=check_arch)
    except Exception as error:  # The stock client's refusals, and whatever the kernel raises on import.
        if root.cached:
            name = f"{root.cached.repo_id} ({root.path.name})"
            target = f"{root.cached.repo_id}@{root.cached.commit}"
        else:
            name, target = str(root.path), shlex.quote(str(root.path))
        raise LoadError(
            f"{name} does not load: {type(error).__name__}: {error}",
            f"`hubkernels check {target}` looks for faults in its files.",
        ) from error


def _check_arguments(repo_id: str, version: object, revision: object, trust: object) -> None:
    require_repo_id(repo_id)
    if version is not None and revision is not None:
        raise UsageError("Both a version and a revision are given.", "Leave out one of them.")
    if version is not None and (type(version) is not int or version < 0):
        raise UsageError(f"version={version!r} is not a major version.", "Give a whole number: version=1.")
    if revision is not None and not (isinstance(revision, str) and revision):
        raise UsageError(f"revision={revision!r} is not a name.", "Give a branch, tag or commit.")
    _check_trust(trust)


def _check_trust(trust: object) -> None:
    if not isinstance(trust, bool | list | tuple | set):
        raise UsageError(
            f"trust_remote_code={trust!r} is unclear.", "Give True, False or a list of repositories."
        )
