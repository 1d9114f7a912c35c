import signal
from contextlib import ExitStack
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

import hubkernels
from hubkernels.cli import flags
from hubkernels.cli.flags import flag
from hubkernels.cli.output import show_progress
from hubkernels.options import ComputeSanitizerTool


class Parser(TyperCommand):
    """All that follows `--` is pytest's. Otherwise its first word would be taken for the project."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["pytest_args"] = [*(ctx.params["pytest_args"] or ()), *args[end + 1 :]]
        return rest


_TOOLS = {
    "compute_sanitizer": flag(
        ComputeSanitizerTool, "--compute-sanitizer", "Run under this tool of NVIDIA's. Add --debug for lines."
    ),
    "under": flag(str, "--under COMMAND", 'Run under a debugger or profiler, such as "gdb --args".'),
}


@flags.add(_TOOLS | flags.DEVELOP)
def test(
    project: flags.Source = ".",
    pytest_args: Annotated[
        list[str] | None,
        Argument(metavar="-- PYTEST_ARGS", help="For pytest, which runs in the project's folder."),
    ] = None,
    build: Annotated[bool, Option(help="--no-build tests what is in build/.")] = True,
    cases: Annotated[bool, Option(help="--no-cases runs only pytest's tests.")] = True,
    **options: Any,
) -> None:
    """Build this machine's variant, and run the project's cases and its pytest tests."""

    def hand_over_the_terminal() -> None:
        display.close()
        # The terminal sends Ctrl-C to pytest too, or to the debugger, and they decide what it means.
        signal.signal(signal.SIGINT, lambda *_: None)

    with ExitStack() as display:
        options.update(progress=display.enter_context(show_progress()), before_run=hand_over_the_terminal)
        hubkernels.test(project, pytest_args or [], build=build, cases=cases, **options).raise_for_failures()
