"""The options that several commands share, each with its type and its flag. `Settings` parses them, once."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, TypedDict

from hubkernels.errors import UsageError
from hubkernels.text import suggest

StrPath = str | os.PathLike[str]
Sources = StrPath | Sequence[StrPath]  # A project, or what `build_wheel` takes.
Paths = StrPath | Sequence[StrPath] | None
# A list of texts, or one text. Commas, semicolons and spaces separate the items within a text.
Texts = str | Sequence[str] | None
# How code that is written against ATen meets torch: tied to one release, through the bridge to the stable
# ABI, or through the bridge if that has all that the code uses.
Abi = Literal["aten", "stable", "auto"]
Sanitizer = Literal["address", "undefined"]
ComputeSanitizerTool = Literal["memcheck", "racecheck", "initcheck", "synccheck"]
Template = Literal["cuda", "aten", "triton"]


class Flag(NamedTuple):
    """An option on the command line. Its type says whether it is a switch, a number, a text or a list."""

    usage: str  # Its names with commas between them, and then any word for its value: "--arch 9.0".
    help: str
    least: int | None = None  # For a number.


class GpuOptions(TypedDict, total=False):
    archs: Annotated[Texts, Flag("--arch 9.0", "Only this GPU architecture, such as 8.6 or 9.0+PTX.")]
    hardware: Annotated[
        Texts,
        Flag(
            "--for HARDWARE",
            "zerogpu, t4, a10g, l4, l40s, a100, h100, h200, or spaces for all of them."
            " With Arm: dgx-spark, gh200, gb200, thor.",
        ),
    ]


class AbiOptions(TypedDict, total=False):
    abi: Annotated[
        Abi | None,
        Flag(
            "--abi aten|stable|auto",
            "stable: one build for every torch. aten: one for each. Default: auto, stable if that works.",
        ),
    ]


class MachineOptions(TypedDict, total=False):
    machines: Annotated[
        Texts, Flag("--machine NAME", "x86_64 or aarch64. Default: that of `--for`, else this one.")
    ]


class MatrixOptions(GpuOptions, AbiOptions, MachineOptions, total=False):
    """Which of a kernel project's variants are wanted."""

    only: Annotated[Texts, Flag("--only GLOB", "Only variants whose name matches.")]
    torch: Annotated[Texts, Flag("--torch X.Y", "Only this torch version.")]
    cuda: Annotated[Texts, Flag("--cuda X.Y", "Only this CUDA version, compiled with its own toolkit.")]
    shard: Annotated[str | None, Flag("--shard I/N", "Only part I of N of the matrix.")]


class LimitOptions(TypedDict, total=False):
    """What the compilers may use."""

    jobs: Annotated[int | None, Flag("--jobs,-j", "Files to compile at once. Default: one for each core.", 1)]
    memory: Annotated[str | None, Flag("--memory 8G", "Memory for all compilers. Default: what is free.")]
    time_limit: Annotated[int | None, Flag("--time-limit SECONDS", "Time for one file. Default: 3600.", 1)]
    launcher: Annotated[
        str | None,
        Flag("--launcher COMMAND", "What runs each compiler: ccache (the default), sccache, none."),
    ]


class CompileOptions(LimitOptions, total=False):
    cutlass: Annotated[
        Mapping[str, StrPath] | None,  # By their name in `depends`.
        Flag("--cutlass NAME=DIR", "A local CUTLASS, as in cutlass_4_0=../cutlass."),
    ]
    verbose: Annotated[bool | None, Flag("--verbose", "Show every command and all its output.")]


class BuildOptions(MatrixOptions, CompileOptions, total=False):
    """For a kernel project. Each overrides its key in [tool.hubkernels]."""


class DevelopOptions(GpuOptions, AbiOptions, CompileOptions, total=False):
    """For a build that stays on this machine."""

    debug: Annotated[bool | None, Flag("--debug", "Keep symbols, line information and assertions.")]
    sanitize: Annotated[
        Sanitizer | None, Flag("--sanitize address|undefined", "Build CPU code with this sanitizer.")
    ]


class PythonOptions(TypedDict, total=False):
    python: Annotated[
        Texts,
        Flag(
            "--python X.Y",
            "The Python that runs the build, and those to build for if the code needs a wheel for each."
            " Default: the running one.",
        ),
    ]


class RecipeOptions(TypedDict, total=False):
    """What a package's own build gets, whether it ends in a wheel or in a Hub kernel."""

    include: Annotated[Paths, Flag("--include DIR", "A folder of third-party headers.")]
    headers: Annotated[Texts, Flag("--headers NAME", "Pinned: boost, cudnn, eigen, glm, nccl or sparsehash.")]
    # Each text is split as a shell would split it. They come after the package's own flags.
    cxx_flags: Annotated[Texts, Flag("--cxx-flags FLAGS", "More flags for gcc and g++.")]
    cuda_flags: Annotated[Texts, Flag("--cuda-flags FLAGS", "More flags for nvcc.")]
    link_flags: Annotated[Texts, Flag("--link-flags FLAGS", "More flags for each link.")]
    patch: Annotated[Paths, Flag("--patch FILE", "A diff to apply to a copy of the source.")]
    config_settings: Annotated[Texts, Flag("--config-settings KEY=VALUE", "For its backend, as with pip.")]
    system_libs: Annotated[Texts, Flag("--system-lib FILE", "A library that its users have, as libEGL.so.1.")]


class ExtensionOptions(GpuOptions, AbiOptions, PythonOptions, RecipeOptions, LimitOptions, total=False):
    """For a package with its own build. It is built once, so each version is a choice and not a filter."""

    torch: Annotated[str | None, Flag("--torch X.Y", "Default: the installed one.")]
    cuda: Annotated[
        str | None,
        Flag("--cuda X.Y|none", "Compile with this toolkit. Default: the oldest that serves every CUDA."),
    ]


class WheelOptions(ExtensionOptions, MachineOptions, total=False):
    """Each machine gets a wheel of its own."""


class PackageOptions(PythonOptions, RecipeOptions, total=False):
    """For a package or source files that become a Hub kernel."""

    module: Annotated[str | None, Flag("--module NAME", "Of a package: take only this compiled module.")]
    version: Annotated[int | None, Flag("--version", "Of a package: the kernel's version. Default: 1.", 0)]
    license: Annotated[
        str | None, Flag("--license NAME", "Of a package: its licence. Default: that of its metadata.")
    ]
    rebuild: Annotated[bool | None, Flag("--rebuild", "Of a package: build even if no file has changed.")]
    build_requirements: Annotated[
        Texts, Flag("--with PACKAGE", "What a package's build needs and does not declare.")
    ]


class SourceMatrixOptions(MatrixOptions, PackageOptions, total=False):
    """For any source."""


class SourceDevelopOptions(DevelopOptions, PackageOptions, total=False):
    """For any source."""


class SourceBuildOptions(BuildOptions, PackageOptions, total=False):
    """For any source."""

    cases: Annotated[StrPath | None, Flag("--cases DIR", "Of a package: cases for `verify` and `bench`.")]


def flag_of(option: str) -> str:
    """For an option of a package."""
    flag: Flag = SourceBuildOptions.__annotations__[option].__metadata__[0]
    return flag.usage.split()[0]


def refuse_unknown(options: Mapping[str, object], known: type) -> None:
    """Python checks no name that `**options` collects, and a misspelt option must not be ignored."""
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(f"There is no option {name!r}. {suggest(name, known.__annotations__)}")


def as_list(values: StrPath | Sequence[StrPath]) -> list[StrPath]:
    """For an argument that takes one path or several."""
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def words(texts: Texts, option: str) -> list[str]:
    """The items of a list option."""
    if texts is None:
        return []
    items = [texts] if isinstance(texts, str) else texts
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise UsageError(f"Cannot use this value of `{option}`: {texts!r} is not a list of texts.")
    # A pattern's [8,9] stays whole.
    found = re.findall(r"(?:\[[^\]\s]*\]|[^\s,;])+", " ".join(items))
    if items and not found:
        raise UsageError(f"Cannot use this value of `{option}`: it is empty.")
    return found
