from typing import Annotated

from typer import Argument, Option

from hubkernels.cli import options
from hubkernels.cli.output import print_json, show_progress


def rollback(
    repo: Annotated[str, Argument(metavar="REPO", help="ORG/NAME on the hub.")],
    hub: options.Hub = None,
    version: options.KernelVersion = None,
    to: Annotated[
        str | None, Option(metavar="COMMIT", help="The release to restore. Default: the one before.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would change, and change nothing.")] = False,
    json: options.Json = False,
) -> None:
    """Restore the previous release of a version."""
    from hubkernels.publisher.rollback import rollback as restore

    with show_progress() as progress:
        result = restore(repo, hub=hub, version=version, to=to, dry_run=dry_run, progress=progress)
    if json:
        print_json(result)
        return
    step = f"{result.branch} of {repo} from {result.replaced[:12]} to the files of {result.restored[:12]}"
    if result.changes:
        print(result.changes.listing)
    print(f"Rolled back {step}." if result.commit else f"Dry run: this would roll back {step}.")
