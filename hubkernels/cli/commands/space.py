from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option
from typing_extensions import Unpack

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.output import print_json, print_lines, print_table, show_progress
from hubkernels.options import ExtensionOptions

if TYPE_CHECKING:
    from hubkernels import SpaceResult

# A Space's own files decide its Python and CUDA.
_FLAGS = {name: flag for name, flag in flags.EXTENSION.items() if name not in ("python", "cuda")}
_FLAGS["torch"] = Annotated[
    str | None, Option("--torch", metavar="X.Y", help="Move the Space to this torch. Default: its own.")
]
_DONE = {
    "keep": "up to date",
    "reuse": "built before",
    "build": "built",
    "restore": "needs no wheel any more",
}
_UNCOMPARED = "kept, as its source cannot be fetched"


@flags.add(_FLAGS)
def space(
    repo: Annotated[
        str, Option("--repo", metavar="OWNER/NAME", help="The public model repo for the wheels.")
    ],
    folder: Annotated[Path, Argument(metavar="DIR", help="The Space's checkout.")] = Path(),
    hub: Annotated[
        str | None, Option("--hub", metavar="URL", help="The hub. Default: HF_ENDPOINT, else huggingface.co.")
    ] = None,
    skip: Annotated[
        list[str] | None,
        Option("--skip", metavar="NAME", help="Leave this package or folder alone. Repeatable."),
    ] = None,
    extra: Annotated[
        list[str] | None,
        Option("--with", metavar="PACKAGE", help="What a build needs and does not declare. Repeatable."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan. Build and change nothing.")] = False,
    rebuild: Annotated[bool, Option("--rebuild", help="Build even what seems up to date.")] = False,
    allow_private: flags.AllowPrivate = False,
    variables: flags.Variables = None,
    as_json: flags.Json = False,
    **options: Unpack[ExtensionOptions],
) -> None:
    """Build what a Space cannot, upload it, and rewrite its requirements.txt."""
    with show_progress() as progress:
        result = hubkernels.prepare_space(
            folder,
            repo=repo,
            hub=hub,
            skip=skip,
            build_requirements=extra,
            dry_run=dry_run,
            rebuild=rebuild,
            allow_private=allow_private,
            variables=variables,
            progress=progress,
            **options,
        )
    if as_json:
        return print_json(result)
    _show(result)


def _show(result: "SpaceResult") -> None:
    from hubkernels.spaces.checking import LIMITS, describe_findings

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
        print_lines("", "This was a dry run. A wheel that turns out to need one torch also adds its pin.")
        return
    if result.removable:
        print_lines("", "These lines install or compile at start-up, and can now go:")
        print_lines(*(f"  {line}" for line in result.removable))
    if result.remaining:
        print_lines("", "Left for you:", describe_findings(result.remaining))
    print_lines("", LIMITS)
