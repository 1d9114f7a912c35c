from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.flags import flag
from hubkernels.cli.output import print_json, print_lines, print_table, show_progress
from hubkernels.errors import CheckError

_DONE = {
    "keep": "up to date",
    "reuse": "built before",
    "build": "built",
    "restore": "needs no wheel any more",
}
_UNCOMPARED = "kept, as its source cannot be fetched"


_FLAGS = {
    "hub": flag(str, "--hub URL", "The hub. Default: HF_ENDPOINT, else huggingface.co."),
    "skip": flag(list[str], "--skip NAME", "Leave this package or folder alone."),
    "packages": flag(
        list[str], "--package NAME", "Give the build's options only to this package. Its line keeps them."
    ),
    "build_requirements": flags.WITH,
    "dry_run": flag(bool, "--dry-run", "Show the plan. Build and change nothing."),
    "rebuild": flag(bool, "--rebuild", "Build even what seems up to date."),
    "allow_private": flags.ALLOW_PRIVATE,
    **flags.FOR_A_SPACE,
    # A Space's own files decide its Python and CUDA.
    **{name: each for name, each in flags.EXTENSION.items() if name not in ("python", "cuda")},
}
_FLAGS["torch"] = flag(str, "--torch X.Y", "Move the Space to this torch. Default: its own.")


@flags.add(_FLAGS)
def space(
    repo: Annotated[
        str, Option("--repo", metavar="OWNER/NAME", help="The public model repo for the wheels.")
    ],
    folder: Annotated[Path, Argument(metavar="DIR", help="The Space's checkout.")] = Path(),
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Build what a Space cannot, upload it, and rewrite its requirements.txt."""
    with show_progress() as progress:
        result = hubkernels.prepare_space(folder, repo=repo, progress=progress, **options)
    (print_json if as_json else _show)(result)
    if result.served_page is False:
        raise CheckError("The app did not serve its page when it was tried.")


def _show(result: "hubkernels.SpaceResult") -> None:
    from hubkernels.spaces.checking import describe_findings

    words = {**_DONE, "build": "to be built"} if result.dry_run else _DONE
    print_lines(result.runtime, "")
    if result.wheels:
        rows = [
            (each.source, words[each.action] if each.is_compared else _UNCOMPARED) for each in result.wheels
        ]
        print_table(["Source", "Wheel"], rows)
        print_lines("", f"The repo of wheels is {result.destination}.")
        for each in result.wheels:
            if each.files:
                print_lines("", f"The wheel of {each.source} would be built from:")
                print_lines(*(f"  {name}" for name in each.files))
    else:
        print_lines("We found nothing to build.")
    print_lines("", result.diff or "The requirements stay as they are.")
    if result.dry_run:
        print_lines(
            "", "This was a dry run. A wheel that turns out to need one torch or Python also pins it."
        )
    if result.removable:
        print_lines("", "These lines install or compile at start-up, and can now go:")
        print_lines(*(f"  {line}" for line in result.removable))
    if result.remaining:
        print_lines("", "Left for you:", describe_findings(result.remaining))
    print_lines("", result.limits)
