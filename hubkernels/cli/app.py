"""The `hubkernels` program. Commands import their work when they run, so that --help is quick."""

import atexit
import copy
import gc
import os
import pkgutil
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from hubkernels.cli import commands
from hubkernels.errors import HubkernelsError, file_errors
from hubkernels.text import printable

app = typer.Typer(
    help="Build, check, publish and load kernels for the Hugging Face Hub.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Their local variables could show a token.
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hubkernels {version('hubkernels')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


for _found in pkgutil.iter_modules(commands.__path__):
    _module = import_module(f"{commands.__name__}.{_found.name}")
    _command = getattr(_module, _found.name)
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_found.name)
    else:
        app.command(cls=getattr(_module, "Parser", None))(_command)


def main() -> None:
    # Nearly all that a command makes stays to its end. Looking for garbage would only slow a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # They would draw over our status line.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # Its warnings of a retry print signed upload URLs.
    for number in (signal.SIGTERM, signal.SIGHUP):
        # Ending through an exception removes the temporary folders. `nohup` keeps its effect.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        with file_errors():  # Any read or write can meet a full disk or a lack of rights.
            _app_for(sys.argv[1:])(prog_name="hubkernels")
    except HubkernelsError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)


def _app_for(arguments: list[str]) -> typer.Typer:
    """typer reads the parameters of every command as it starts, which is slow. Those of one are enough."""
    if not arguments:  # A shell that asks for completions passes its words in a variable.
        return app
    quick = copy.copy(app)
    quick.registered_commands = []
    for command in app.registered_commands:
        assert command.callback
        if command.callback.__name__ in arguments:
            quick.registered_commands.append(command)
        else:  # It is only listed.
            quick.command(command.callback.__name__, help=command.callback.__doc__)(lambda: None)
    return quick
