"""Arguments and flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hubkernels.errors import UsageError

Project = Annotated[Path, Argument(help="The folder that holds build.toml.")]
Target = Annotated[
    str, Argument(metavar="PATH_OR_REPO", help="A project, build or variant folder, or ORG/NAME on the hub.")
]
Hub = Annotated[
    str | None,
    Option("--hub", metavar="URL|DIR", help="The hub. Default: HF_ENDPOINT, else huggingface.co."),
]
KernelVersion = Annotated[
    int | None, Option("--version", min=0, help="The kernel's major version. Default: the newest.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
AllowPrivate = Annotated[
    bool, Option("--allow-private", help="Make wheels public even if their source is not.")
]
Variables = Annotated[
    list[str] | None,
    Option("--env", metavar="NAME", help="Let the Space's lines use this variable as ${NAME}. Repeatable."),
]

Only = Annotated[
    list[str] | None, Option("--only", metavar="GLOB", help="Only variants whose name matches. Repeatable.")
]


def _repeatable(flag: str, metavar: str, text: str) -> object:
    return Annotated[list[str] | None, Option(flag, metavar=metavar, help=f"{text} Repeatable.")]


def _single(flag: str, metavar: str, text: str) -> object:
    return Annotated[str | None, Option(flag, metavar=metavar, help=text)]


def _switch(flag: str, text: str) -> object:
    return Annotated[bool | None, Option(flag, help=text)]


Hardware = Annotated[
    list[str] | None,
    Option(
        "--for",
        metavar="HARDWARE",
        help="zerogpu, t4, a10g, l4, l40s, a100, h100, h200, or spaces for all of them. Repeatable.",
    ),
]

# The flag for each key of the dictionaries in hubkernels/options.py.
_GPUS = {
    "archs": _repeatable("--arch", "9.0", "Only this GPU architecture, such as 8.6 or 9.0+PTX."),
    "hardware": Hardware,
}
_ABI = {
    "abi": _single(
        "--abi", "aten|stable|auto", "stable: build ATen code once for every torch. auto: if that works."
    ),
}
_LIMITS = {
    "jobs": Annotated[
        int | None,
        Option("--jobs", "-j", min=1, help="Files to compile at once. Default: one for each core."),
    ],
    "memory": _single("--memory", "8G", "Memory for all compilers. Default: what is free."),
    "time_limit": Annotated[
        int | None, Option("--time-limit", metavar="SECONDS", min=1, help="Time for one file. Default: 3600.")
    ],
    "launcher": _single(
        "--launcher", "COMMAND", "What runs each compiler: ccache (the default), sccache, none."
    ),
}
MATRIX = {
    "only": Only,
    **_GPUS,
    "torch": _repeatable("--torch", "X.Y", "Only this torch version."),
    "cuda": _repeatable("--cuda", "X.Y", "Only this CUDA version."),
    "machines": _repeatable("--machine", "NAME", "x86_64 (the default) or aarch64."),
    "shard": _single("--shard", "I/N", "Only part I of N of the matrix."),
    **_ABI,
}
_COMPILE = {
    **_LIMITS,
    "cutlass": _repeatable("--cutlass", "NAME=DIR", "A local CUTLASS, as in cutlass_4_0=../cutlass."),
    "verbose": _switch("--verbose", "Show every command and all its output."),
}
_DEBUGGING = {
    "debug": _switch("--debug", "Keep symbols, line information and assertions."),
    "sanitize": _single("--sanitize", "address|undefined", "Build CPU code with this sanitizer."),
}
BUILD = {**MATRIX, **_COMPILE}
LOCAL_BUILD = {
    "here": _switch("--here", "Only the variant for this machine's torch and GPU."),
    **BUILD,
    **_DEBUGGING,
    "precompile": _single("--precompile", "I/N", "Only compile part I of N of the files, into ccache."),
}
DEVELOP = {**_GPUS, **_ABI, **_COMPILE, **_DEBUGGING}
EXTENSION = {
    "torch": _single("--torch", "X.Y", "Default: the installed one."),
    "cuda": _single("--cuda", "X.Y|none", "Default: that of the torch."),
    "python": _single("--python", "X.Y", "Default: the running one."),
    **_GPUS,
    **_ABI,
    "include": _repeatable("--include", "DIR", "A folder of third-party headers."),
    "headers": _repeatable("--headers", "NAME", "Pinned: boost, cudnn, eigen, glm, nccl or sparsehash."),
    "cxx_flags": _repeatable("--cxx-flags", "FLAGS", "More flags for gcc and g++."),
    "cuda_flags": _repeatable("--cuda-flags", "FLAGS", "More flags for nvcc."),
    "link_flags": _repeatable("--link-flags", "FLAGS", "More flags for each link."),
    "patch": _repeatable("--patch", "FILE", "A diff to apply to a copy of the source."),
    **_LIMITS,
}

Command = Callable[..., None]


def add(group: Mapping[str, object]) -> Callable[[Command], Command]:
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
        parameters = list(inspect.signature(command).parameters.values())[:-1]
        for name, flag in group.items():
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            )
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _cutlass_copies(values: list[str]) -> dict[str, str]:
    """What --cutlass said, by name."""
    copies = dict(value.partition("=")[::2] for value in values)
    if not all(copies.values()):
        raise UsageError("--cutlass takes NAME=DIR.", "Write it as in `--cutlass cutlass_4_0=../cutlass`.")
    return copies
