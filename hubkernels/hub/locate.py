"""PATH_OR_REPO, as the commands take it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hubkernels.errors import UsageError
from hubkernels.hub.connection import Hub, open_hub
from hubkernels.hub.names import choose_version, is_repo_id, split_revision
from hubkernels.hub.snapshot import Snapshot
from hubkernels.hub.stock_choice import judge_names
from hubkernels.paths import typed_path
from hubkernels.progress import SILENT, Progress
from hubkernels.release.layout import CASES_FOLDER, GOLDEN_FILE, is_bytecode, variant_of


@contextmanager
def locate(
    target: str | Path,
    hub: str | Path | None = None,
    version: int | None = None,
    progress: Progress = SILENT,
    *,
    fitting: bool = False,
) -> Iterator[Path]:
    """A local folder: `target` itself, or a temporary copy of the release that ORG/NAME[@REVISION] names.

    With `fitting`, the copy holds only the variants that fit this machine, and empty folders for the rest.
    A name that is both a folder and a repository is the folder, unless a hub or a version is given.
    """
    path = typed_path(target)
    may_be_repo = isinstance(target, str) and is_repo_id(target.partition("@")[0])
    hub_is_meant = may_be_repo and (hub is not None or version is not None)
    if path.is_dir() and not hub_is_meant:
        yield path.resolve()
        return
    if not may_be_repo or (path.is_file() and hub is None):
        raise UsageError(
            f"{str(target)!r} is neither a folder nor a repository name.",
            "Give a project, build or variant folder, or ORG/NAME.",
        )
    repo_id, revision = split_revision(str(target), version)
    with tempfile.TemporaryDirectory(prefix="hubkernels-") as temporary:
        folder = Path(temporary)
        with open_hub(hub, progress=progress) as connection:
            snapshot = Snapshot(connection, repo_id, _commit(connection, repo_id, version, revision), folder)
            variants = judge_names(snapshot.variants)[0] if fitting else snapshot.variants
            progress.activity(f"Downloading {len(variants)} variants of {repo_id}")
            snapshot.download(path for path in snapshot.files if _is_wanted(path, variants))
        for name in snapshot.variants:
            with suppress(OSError):  # A name that no folder can have is no variant's.
                (folder / "build" / name).mkdir(parents=True, exist_ok=True)
        yield folder


def _commit(hub: Hub, repo_id: str, version: int | None, revision: str | None) -> str:
    if revision:
        return hub.info(repo_id, revision).commit
    branches = hub.branches(repo_id)
    return branches[f"v{choose_version(repo_id, branches, version)}"]


def _is_wanted(path: str, variants: list[str]) -> bool:
    if is_bytecode(path):
        return False
    return variant_of(path) in variants or path == GOLDEN_FILE or path.startswith(f"{CASES_FOLDER}/")
