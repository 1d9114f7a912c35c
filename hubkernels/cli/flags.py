"""Arguments and flags that several commands share."""

import functools
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from typer import Argument, Option

from hubkernels.errors import UsageError
from hubkernels.options import (
    ExtensionOptions,
    Flag,
    SourceBuildOptions,
    SourceDevelopOptions,
    SourceMatrixOptions,
    WheelOptions,
)

Project = Annotated[Path, Argument(help="The folder that holds build.toml.")]
_SOURCE_HELP = "The folder that holds build.toml, or what `wheel` takes. Default: the current folder."
Source = Annotated[str, Argument(metavar="[SOURCE]", help=_SOURCE_HELP, show_default=False)]
Sources = Annotated[list[str] | None, Argument(metavar="[SOURCE]...", help=_SOURCE_HELP)]
Target = Annotated[
    str, Argument(metavar="PATH_OR_REPO", help="A project, build or variant folder, or ORG/NAME on the hub.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@functools.cache
def flag(kind: object, usage: str, text: str, least: int | None = None) -> Parameter:
    """A flag whose value has the type `kind`. The other arguments are those of a `Flag`."""
    names, _, metavar = usage.partition(" ")
    text = f"{text} Repeatable." if kind == list[str] else text
    option = Option(None, *names.split(","), metavar=metavar or None, min=least, help=text)
    # typer reads an option more quickly from a default than from an annotation. `add` gives it its name.
    return Parameter("unnamed", Parameter.KEYWORD_ONLY, default=option, annotation=kind)


def of(dictionary: type) -> dict[str, Parameter]:
    """The flag for each keyword of a dictionary in hubkernels/options.py."""
    return {name: _flag_for(*get_args(option)) for name, option in dictionary.__annotations__.items()}


def _flag_for(allowed: object, described: Flag) -> Parameter:
    kinds = {get_origin(each) or each for each in get_args(allowed)}
    repeats = Sequence in kinds or Mapping in kinds
    return flag(list[str] if repeats else bool if bool in kinds else int if int in kinds else str, *described)


MATRIX, BUILD, DEVELOP = of(SourceMatrixOptions), of(SourceBuildOptions), of(SourceDevelopOptions)
EXTENSION, WHEEL = of(ExtensionOptions), of(WheelOptions)
HUB = flag(str, "--hub URL|DIR", "The hub. Default: HF_ENDPOINT, else huggingface.co.")
ON_HUB = {
    "hub": HUB,
    "version": flag(int, "--version", "The kernel's major version. Default: the newest.", least=0),
}
ALLOW_PRIVATE = flag(bool, "--allow-private", "Make wheels public even if their source is not.")
WITH = flag(list[str], "--with PACKAGE", "What a build needs and does not declare.")
FOR_A_SPACE = {
    "variables": flag(list[str], "--env NAME", "A variable for the lines' ${NAME}, or for a try."),
    "try_app": flag(bool, "--try", "Also install the Space and start its app. This runs its code."),
    "try_limit": flag(int, "--try-limit SECONDS", "For installing, and for starting. Default: 600.", least=1),
}

Command = Callable[..., None]


def add(group: Mapping[str, Parameter]) -> Callable[[Command], Command]:
    """Gives a command a group of flags. Those that the user names reach it as `**options`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            for name in group:
                if arguments[name] is None:
                    del arguments[name]
            if "cutlass" in arguments:
                arguments["cutlass"] = _cutlass_copies(arguments["cutlass"])
            command(**arguments)

        # typer finds a command's flags in its signature, whose last parameter here is `**options`.
        parameters = list(signature(command).parameters.values())[:-1]
        parameters += [each.replace(name=name) for name, each in group.items()]
        vars(run)["__signature__"] = Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _cutlass_copies(values: list[str]) -> dict[str, str]:
    """What --cutlass said, by name."""
    copies = dict(value.partition("=")[::2] for value in values)
    if not all(copies.values()):
        raise UsageError("--cutlass takes NAME=DIR.", "Write it as in `--cutlass cutlass_4_0=../cutlass`.")
    return copies
