"""The repo of wheels is public, so nothing goes there that a stranger could not get already."""

from collections.abc import Sequence
from pathlib import Path

from hubkernels.errors import explained
from hubkernels.sources import access
from hubkernels.spaces.checkout import Checkout
from hubkernels.spaces.plan import SKIP_REMEDY, Task


def refuse_private(tasks: Sequence[Task], checkout: Checkout, *, allow_private: bool) -> None:
    """`allow_private` lets what needs a login through, and never what git ignores."""
    for task in tasks:
        if task.action not in ("build", "reuse") or _is_public_already(task):
            continue
        with explained(f"{task.package.label}: ", SKIP_REMEDY):
            if task.source.kind == "path":
                checkout.ignored.refuse([Path(task.source.location, task.source.subdirectory or "")])
            if not allow_private:
                _refuse_login(task, checkout)


def _is_public_already(task: Task) -> bool:
    return task.is_in_repo or bool(task.copied_from and access.is_public(task.copied_from))


def _refuse_login(task: Task, checkout: Checkout) -> None:
    access.refuse_private_checkout(
        checkout.folder, "The Space is private, or holds private code: it comes from"
    )
    if task.copied_from:
        raise access.private_source_error(f"Its wheel {task.copied_from} does not answer without a login.")
    if task.fetched:
        task.fetched.refuse_private()
