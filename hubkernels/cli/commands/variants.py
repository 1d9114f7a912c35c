from typing_extensions import Unpack

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.output import logged_progress, print_json, print_table
from hubkernels.options import SourceMatrixOptions


@flags.add(flags.MATRIX)
def variants(
    project: flags.Sources = None, as_json: flags.Json = False, **options: Unpack[SourceMatrixOptions]
) -> None:
    """List what `build` would make, without building."""
    with logged_progress() as progress:
        selection = hubkernels.variants(project or ".", progress=progress, **options)
        for reason in selection.reasons:
            progress.note(reason)
    described = [target.describe() for target in selection.targets]
    if as_json:
        return print_json({"variants": described, "skipped": selection.skipped})
    rows = [(entry["name"], entry["toolkit"] or "", " ".join(entry["archs"])) for entry in described]
    rows += [(skipped.name, "", f"skipped: {skipped.reason}") for skipped in selection.skipped]
    print_table(("Variant", "Toolkit", "GPU architectures"), rows)
