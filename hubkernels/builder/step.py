"""One command of a build.

Commands run in a workspace that has the project's sources at its top. They hold only relative paths, so they
are the same on every machine, and so are the binaries.
"""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from hubkernels.compile.workspace import PRIVATE, short_hash
from hubkernels.errors import CompileError
from hubkernels.toolchain.tools import Tool

KERNEL_ID = "\0id\0"  # Stands for the id, which is a hash of the steps. No flag can hold this text.


@dataclass(frozen=True)
class Step:
    label: str  # For people: "csrc/relu.cu (CUDA 13.0)".
    output: str
    command: tuple[str, ...]
    tools: frozenset[Tool]
    memory: int  # A guess in bytes, for when it has never run.
    objects: tuple[str, ...] = ()  # What a link takes.
    architectures: int = 0  # How many nvcc compiles it for.

    @property
    def links(self) -> bool:
        return bool(self.objects)


class SourceError(CompileError):
    """A compiler has rejected the code, and would do so again on any machine."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.logs: dict[str, str] = {}  # Of the steps that failed, by their output.


def tool_path(tool: Tool) -> str:
    return f"{PRIVATE}/tools/{tool.name}"


def object_path(source: str, identity: object) -> str:
    """Steps of equal identity share their output, and so run once."""
    stem = re.sub(r"[^A-Za-z0-9]", "_", PurePosixPath(source).stem)
    return f"{PRIVATE}/out/{stem[:60]}-{short_hash(identity)}.o"
