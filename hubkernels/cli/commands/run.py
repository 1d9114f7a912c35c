from typing import Annotated

from typer import Argument, Exit

from hubkernels.cli import options, target_options
from hubkernels.cli.output import logged_progress, show_progress


def run(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    torch: target_options.Torch = None,
    cuda: target_options.Cuda = None,
    python: target_options.Python = None,
    hardware: options.For = None,
    arch: options.Arch = None,
    include: target_options.Include = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    time_limit: options.TimeLimit = None,
    launcher: options.Launcher = None,
) -> None:
    """Run a command with gcc, nvcc and CUDA_HOME from our toolchain."""
    from hubkernels.wheel.compilers import read_limits
    from hubkernels.wheel.running import open_shell
    from hubkernels.wheel.target import choose_target, installed_versions

    limits = read_limits(jobs, memory, time_limit, launcher, include)
    with show_progress() as progress:
        target = choose_target(
            installed_versions(),
            torch=torch,
            cuda=cuda,
            python=python,
            hardware=hardware,
            archs=arch,
            progress=progress,
        )
        shell = open_shell(target, limits, bool(torch or hardware), progress)
    with logged_progress() as progress:  # A live display would draw over the command's output.
        raise Exit(shell.run(command, progress))
