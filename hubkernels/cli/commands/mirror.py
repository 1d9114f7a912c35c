from typing import Annotated, Any

from typer import Argument

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.commands.serve import HubDirectory
from hubkernels.cli.flags import flag
from hubkernels.cli.output import print_json, print_lines, print_table, show_progress

_REVISIONS = flag(list[str], "--revision REV", "Only this branch, tag or commit, without its history.")


@flags.add({"hub": flags.HUB, "only": flags.MATRIX["only"], "revisions": _REVISIONS})
def mirror(
    repo: Annotated[str, Argument(metavar="REPO", help="ORG/NAME on the hub to copy from.")],
    directory: HubDirectory,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Copy a kernel repo into a hub directory, keeping its commit ids."""
    with show_progress() as progress:
        result = hubkernels.mirror(repo, directory, progress=progress, **options)
    if as_json:
        return print_json(result)
    print(f"Mirrored {result.repo} into {result.directory}")
    print(f"Commits: {result.commits}. Variants: {len(result.variants)}.", end=" ")
    print(f"Files downloaded: {result.downloaded_files} ({result.downloaded_bytes / 1e6:.1f} MB).")
    if result.refs:
        print_table(("REF", "COMMIT"), result.refs.items())
    for name in result.depends:
        print_lines(f"It loads the kernel {name!r}: mirror that too.")
