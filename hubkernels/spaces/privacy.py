"""The repo of wheels is public, so nothing goes there that a stranger could not get already."""

from collections.abc import Sequence
from pathlib import Path

from hubkernels.errors import explained
from hubkernels.project.settings import read_settings
from hubkernels.sources import access
from hubkernels.spaces.checkout import Checkout
from hubkernels.spaces.plan import SKIP_REMEDY, Task
from hubkernels.wheel.privacy import refuse_private_headers


def refuse_private(tasks: Sequence[Task], checkout: Checkout, *, allow_private: bool) -> None:
    """`allow_private` lets what needs a login through, and never what git ignores."""
    uploads = [task for task in tasks if task.action in ("build", "reuse") and not _is_public_already(task)]
    if uploads and not allow_private:
        lead = "The Space is private, or holds private code: it comes from"
        access.refuse_private_checkout(checkout.folder, lead)
        for task in uploads:
            refuse_private_headers(read_settings().override(**task.recipe.options))
    for task in uploads:
        with explained(f"{task.package.label}: ", SKIP_REMEDY):
            if task.source.kind == "path":
                checkout.ignored.refuse([Path(task.source.location, task.source.subdirectory or "")])
            if not allow_private:
                _refuse_login(task)


def _is_public_already(task: Task) -> bool:
    return task.is_in_repo or bool(task.copied_from and access.is_public(task.copied_from))


def _refuse_login(task: Task) -> None:
    if task.copied_from:
        raise access.private_source_error(f"Its wheel {task.copied_from} {access.NOT_PUBLIC}.")
    if task.fetched:
        task.fetched.refuse_private()
