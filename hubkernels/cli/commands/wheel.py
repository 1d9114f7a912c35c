import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hubkernels.cli import options, target_options
from hubkernels.cli.output import print_json, show_progress


def wheel(
    path: Annotated[
        Path, Argument(help="A folder with setup.py, pyproject.toml or build.toml, or one .cu file.")
    ] = Path(),
    torch: target_options.Torch = None,
    cuda: target_options.Cuda = None,
    python: target_options.Python = None,
    hardware: options.For = None,
    arch: options.Arch = None,
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where the wheel goes.")] = Path("dist"),
    include: target_options.Include = None,
    extra: Annotated[
        list[str] | None,
        Option("--with", metavar="PACKAGE", help="What the build needs and does not declare. Repeatable."),
    ] = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    time_limit: options.TimeLimit = None,
    launcher: options.Launcher = None,
    as_json: options.Json = False,
) -> None:
    """Build a torch extension or a kernel project into a wheel."""
    from hubkernels.wheel.building import build_wheel

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that the compilers end too.
    with show_progress() as progress:
        built = build_wheel(
            path,
            torch=torch,
            cuda=cuda,
            python=python,
            hardware=hardware,
            archs=arch,
            out=out,
            include=include,
            build_requirements=extra,
            jobs=jobs,
            memory=memory,
            time_limit=time_limit,
            launcher=launcher,
            progress=progress,
        )
    if as_json:
        return print_json(built)
    facts = {"CUDA": built.cuda, "Python": built.python, "architectures": " ".join(built.architectures)}
    print(built.path)
    print(", ".join([built.torch, *(f"{name} {value}" for name, value in facts.items() if value)]))
    print("\nFor a Space, upload it to a Hub repo OWNER/REPO, and add to requirements.txt:")
    print("\n".join(built.requirements))
    if built.python:
        print(f'\nand to the front matter of README.md:\npython_version: "{built.python}"')
