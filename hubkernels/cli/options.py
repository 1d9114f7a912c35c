"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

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

Only = Annotated[
    list[str] | None, Option("--only", metavar="GLOB", help="Only variants whose name matches. Repeatable.")
]
Arch = Annotated[
    list[str] | None,
    Option("--arch", metavar="9.0", help="Only this GPU architecture, such as 8.6 or 9.0+PTX. Repeatable."),
]
For = Annotated[
    list[str] | None,
    Option(
        "--for",
        metavar="HARDWARE",
        help="zerogpu, t4, a10g, l4, l40s, a100, h100, h200, or spaces for all of them. Repeatable.",
    ),
]
Torch = Annotated[
    list[str] | None, Option("--torch", metavar="X.Y", help="Only this torch version. Repeatable.")
]
Cuda = Annotated[
    list[str] | None, Option("--cuda", metavar="X.Y", help="Only this CUDA version. Repeatable.")
]
Machine = Annotated[
    list[str] | None,
    Option("--machine", metavar="NAME", help="x86_64 (the default) or aarch64. Repeatable."),
]
Shard = Annotated[str | None, Option("--shard", metavar="I/N", help="Only part I of N of the matrix.")]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", min=1, help="Files to compile at once. Default: one for each core.")
]
Memory = Annotated[
    str | None, Option("--memory", metavar="8G", help="Memory for all compilers. Default: what is free.")
]
TimeLimit = Annotated[
    int | None, Option("--time-limit", metavar="SECONDS", min=1, help="Time for one file. Default: 3600.")
]
Launcher = Annotated[
    str | None,
    Option(
        "--launcher", metavar="COMMAND", help="What runs each compiler: ccache (the default), sccache, none."
    ),
]
Cutlass = Annotated[
    list[str] | None,
    Option(
        "--cutlass", metavar="NAME=DIR", help="A local CUTLASS, as in cutlass_4_0=../cutlass. Repeatable."
    ),
]


def cutlass_copies(values: list[str] | None) -> dict[str, str]:
    """What --cutlass said, by name."""
    copies = dict(value.partition("=")[::2] for value in values or ())
    if not all(copies.values()):
        raise UsageError("--cutlass takes NAME=DIR.", "Write it as in `--cutlass cutlass_4_0=../cutlass`.")
    return copies
