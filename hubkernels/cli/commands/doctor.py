from typing import Annotated, Any

from typer import Argument

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.output import print_json, print_lines, print_table, show_progress
from hubkernels.errors import LoadError


@flags.add(flags.ON_HUB)
def doctor(
    repo: Annotated[
        str | None, Argument(metavar="[REPO]", help="ORG/NAME on the hub. Without it: only this machine.")
    ] = None,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Show what this machine would load, or why nothing fits and what to do."""
    with show_progress() as progress:
        found = hubkernels.doctor(repo, progress=progress, **options)
    if json:
        print_json(found)
    else:
        print(found.machine, *found.warnings, sep="\n")
    if repo and not json:
        trust = "is trusted" if found.trusted_publisher else "is not trusted: pass trust_remote_code=True"
        print_lines(f"\n{found.repo_id} {found.branch} ({str(found.commit)[:12]}). Its publisher {trust}.\n")
        print_table(["Variant", "Verdict"], found.variants.items())
    if repo and not found.variant:
        remedies = "\n".join(f"- {step}" for step in found.remedies)
        raise LoadError(f"No variant of {found.repo_id} fits this machine.", remedies)
