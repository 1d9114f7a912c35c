"""Has the stock client check and import a tree of kernels that we resolved.

Its public `get_local_kernel` does that for a user's folder with no dependencies. It cannot do more: it would
ask the hub for the dependencies again, and it checks no signature and records no repository. For those we
use the client's private names, as long as they are there.
"""

import inspect
import logging
from collections.abc import Callable, Collection
from importlib import import_module
from types import ModuleType
from typing import Any

import kernels

from hubkernels.client.from_source import BuiltHere
from hubkernels.client.tree import Node
from hubkernels.hub.kernels_internals import CHANGED, private_module
from hubkernels.release.digest import digest_mismatches
from hubkernels.targets.version import Version
from hubkernels.text import listed

logger = logging.getLogger("hubkernels")

# 0.17 checks neither files nor signatures, and names a commit by a plain text.
_SINCE_0_18 = Version.of_release(kernels.__version__) >= (0, 18)


def import_tree(root: Node, trust: bool | Collection[str], *, check_arch: bool) -> ModuleType:
    """No code runs before every kernel of the tree has passed every check."""
    if not _SINCE_0_18:
        _check_digests(root)
    if not root.cached and not root.dependencies:
        return _import_folder(root, trust, check_arch)
    try:
        load = _check_tree(root, check_arch)
    except CHANGED as change:  # If a check has refused the kernel instead, it does so again here.
        module = _import_folder(root, trust, check_arch)
        logger.warning(
            f"kernels {kernels.__version__} has changed ({change}), so {root.metadata.name} was loaded as a"
            " folder: its signature is not checked, and its dependencies need the hub. Upgrade hubkernels."
        )
        return module
    return load()


def _import_folder(node: Node, trust: bool | Collection[str], check_arch: bool) -> ModuleType:
    options: dict[str, Any] = {"trust_remote_code": trust if isinstance(trust, bool) else list(trust)}
    if "check_arch" in inspect.signature(kernels.get_local_kernel).parameters:  # It is new in 0.19.
        options["check_arch"] = check_arch
    module: ModuleType = kernels.get_local_kernel(node.path, **options)
    return module


def _check_tree(root: Node, check_arch: bool) -> Callable[[], ModuleType]:
    """Returns the function that imports it."""
    validate, tree = private_module("validate"), _convert(root)
    for validator in validate.default_metadata_validators():
        tree.validate_metadata(validator)
    if check_arch:
        tree.validate_metadata(validate.ArchValidator())
    if _SINCE_0_18:
        # The stock client hashes a hub's files only once. Without their origin, it does on every load.
        as_folders = _convert(root, with_origin=False)
        for validator in validate.default_kernel_validators():
            is_digest = isinstance(validator, validate.DigestValidator)
            (as_folders if is_digest else tree).validate_kernel(validator)
    load: Callable[[], ModuleType] = tree.load
    return load


def _convert(node: Node, *, with_origin: bool = True) -> Any:
    resolver, origin = private_module("resolver"), None
    if with_origin and node.cached and not isinstance(node.cached, BuiltHere):  # That has no signature.
        commit = node.cached.commit
        revision = import_module("kernels._rust").Oid.from_str(commit) if _SINCE_0_18 else commit
        variant = private_module("variants").parse_variant(node.path.name)
        origin = resolver.RemoteKernel(node.cached.repo_id, revision, node.metadata, variant)
    below = {name: _convert(each, with_origin=with_origin) for name, each in node.dependencies.items()}
    return private_module("deps").DepTreeNode(resolver.LocalKernel(node.path, node.metadata, origin), below)


def _check_digests(node: Node) -> None:
    if digest := node.metadata.digest:
        mismatches = digest_mismatches(node.path, digest.files, str(digest.algorithm))
        if mismatches:
            raise RuntimeError(
                f"The files of {node.metadata.name} do not match the digest: {listed(mismatches)}"
            )
    for dependency in node.dependencies.values():
        _check_digests(dependency)
