from pathlib import Path

from hubkernels.cli import options
from hubkernels.cli.output import print_json, print_table, show_progress


def build(
    project: options.Project = Path(),
    only: options.Only = None,
    arch: options.Arch = None,
    hardware: options.For = None,
    torch: options.Torch = None,
    cuda: options.Cuda = None,
    machine: options.Machine = None,
    shard: options.Shard = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    time_limit: options.TimeLimit = None,
    launcher: options.Launcher = None,
    cutlass: options.Cutlass = None,
    as_json: options.Json = False,
) -> None:
    """Compile the project's variants into build/."""
    from hubkernels import builder

    with show_progress() as progress:
        result = builder.build(
            project,
            only=only,
            archs=arch,
            hardware=hardware,
            torch=torch,
            cuda=cuda,
            machines=machine,
            shard=shard,
            jobs=jobs,
            memory=memory,
            time_limit=time_limit,
            launcher=launcher,
            cutlass=options.cutlass_copies(cutlass),
            progress=progress,
        )
    if as_json:
        return print_json(result)
    rows = [(variant.name, "built" if variant.changed else "up to date") for variant in result.variants]
    rows += [(skipped.name, f"skipped: {skipped.reason}") for skipped in result.skipped]
    print_table(("Variant", "State"), rows)
