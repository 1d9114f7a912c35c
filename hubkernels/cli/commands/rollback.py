from typing import Annotated, Any

from typer import Argument

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.flags import flag
from hubkernels.cli.output import print_json, print_lines, show_progress

_FLAGS = {
    "to": flag(str, "--to COMMIT", "The release to restore. Default: the one before."),
    "dry_run": flag(bool, "--dry-run", "Show what would change, and change nothing."),
}


@flags.add(flags.ON_HUB | _FLAGS)
def rollback(
    repo: Annotated[str, Argument(metavar="REPO", help="ORG/NAME on the hub.")],
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Restore the previous release of a version."""
    with show_progress() as progress:
        result = hubkernels.rollback(repo, progress=progress, **options)
    if json:
        return print_json(result)
    step = f"{result.branch} of {repo} from {result.replaced[:12]} to the files of {result.restored[:12]}"
    if result.changes:
        print_lines(result.changes.listing)
    print_lines(*(f"kept     {path}  (not as hubkernels wrote it)" for path in result.kept))
    print(f"Rolled back {step}." if result.commit else f"Dry run: this would roll back {step}.")
