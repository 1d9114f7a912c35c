from typing import Any

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.flags import flag
from hubkernels.cli.output import print_json, print_lines, print_table, show_progress
from hubkernels.paths import cache_dir

_FLAGS = {
    "here": flag(bool, "--here", "Only the variant for this machine's torch and GPU."),
    "precompile": flag(str, "--precompile I/N", "Only compile part I of N of the files, into ccache."),
}


@flags.add(_FLAGS | flags.BUILD | flags.DEVELOP)
def build(project: flags.Sources = None, as_json: flags.Json = False, **options: Any) -> None:
    """Compile the project's variants into build/."""
    with show_progress() as progress:
        result = hubkernels.build(project or ".", progress=progress, **options)
    if as_json:
        return print_json(result)
    rows = [(variant.name, "built" if variant.changed else "up to date") for variant in result.variants]
    rows += [(skipped.name, f"skipped: {skipped.reason}") for skipped in result.skipped]
    if rows:
        print_table(("Variant", "State"), rows)
    if result.variants and result.variants[0].path.is_relative_to(cache_dir()):
        print_lines(f"\nThe variants are in {result.variants[0].path.parent}")
