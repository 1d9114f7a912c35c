from pathlib import Path

from hubkernels.cli import options
from hubkernels.cli.output import print_json, print_table


def variants(
    project: options.Project = Path(),
    only: options.Only = None,
    arch: options.Arch = None,
    hardware: options.For = None,
    torch: options.Torch = None,
    cuda: options.Cuda = None,
    machine: options.Machine = None,
    shard: options.Shard = None,
    as_json: options.Json = False,
) -> None:
    """List what `build` would make, without building."""
    from hubkernels.project.matrix import load_matrix
    from hubkernels.project.project import load_project
    from hubkernels.project.selection import select

    loaded = load_project(project).override(
        only=only, archs=arch, hardware=hardware, torch=torch, cuda=cuda, machines=machine
    )
    selection = select(loaded.manifest, loaded.settings, load_matrix())
    if shard is not None:
        selection = selection.shard(shard)
    described = [target.describe() for target in selection.targets]
    if as_json:
        return print_json({"variants": described, "skipped": selection.skipped})
    rows = [(entry["name"], " ".join(entry["archs"])) for entry in described]
    rows += [(skipped.name, f"skipped: {skipped.reason}") for skipped in selection.skipped]
    print_table(("Variant", "GPU architectures"), rows)
