from typing import Annotated, Any

from typer import Argument, Exit

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.output import print_json, print_lines, show_progress
from hubkernels.errors import CompileError

_FLAGS = {
    "build_requirements": flags.WITH,
    **{name: flag for name, flag in flags.EXTENSION.items() if name not in ("abi", "link_flags", "launcher")},
    **{name: flags.BUILD[name] for name in ("only", "cutlass")},
}


@flags.add(_FLAGS)
def gaps(
    path: Annotated[
        list[str] | None,
        Argument(metavar="[SOURCE]...", help="One source, as `wheel` takes it. Default: the current folder."),
    ] = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """List what keeps a source from serving every torch and Python, without building."""
    names = path or ["."]
    with show_progress() as progress:
        source = names[0] if len(names) == 1 else names
        found = hubkernels.gaps(source, progress=progress, **options)
    if as_json:
        print_json(found)
    else:
        lines = [f"{gap} (only ties it to one Python)" if gap.needs_python else str(gap) for gap in found]
        print_lines(*lines or ["The bridge has all that this code uses."])
    if found:
        raise Exit(CompileError.exit_code)
