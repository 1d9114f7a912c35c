from typing import Annotated

from typer import Argument, Exit, Option
from typing_extensions import Unpack

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.output import print_json, print_lines, show_progress
from hubkernels.errors import CompileError
from hubkernels.options import ExtensionOptions

_FLAGS = {
    **{name: flag for name, flag in flags.EXTENSION.items() if name not in ("abi", "link_flags", "launcher")},
    **{name: flags.BUILD[name] for name in ("only", "cutlass")},
}


@flags.add(_FLAGS)
def gaps(
    path: Annotated[
        list[str] | None,
        Argument(metavar="[SOURCE]...", help="One source, as `wheel` takes it. Default: the current folder."),
    ] = None,
    extra: Annotated[
        list[str] | None,
        Option("--with", metavar="PACKAGE", help="What the build needs and does not declare. Repeatable."),
    ] = None,
    as_json: flags.Json = False,
    **options: Unpack[ExtensionOptions],
) -> None:
    """List what keeps a source off the stable ABI, without building."""
    names = path or ["."]
    with show_progress() as progress:
        source = names[0] if len(names) == 1 else names
        found = hubkernels.gaps(source, build_requirements=extra, progress=progress, **options)
    if as_json:
        print_json(found)
    else:
        print_lines(*map(str, found) if found else ["The bridge has all that this code uses."])
    if found:
        raise Exit(CompileError.exit_code)
