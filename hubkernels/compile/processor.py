"""Keeps the building machine's processor out of a binary that other machines load."""

import re
from collections.abc import Iterator, Sequence

_PORTABLE = "x86-64-v2"  # What every server of the last fifteen years has. AVX is not in it.
# These are also found within a word, as in nvcc's -Xcompiler=-O3,-march=native.
_NATIVE = re.compile(r"(?<![\w-])-m(arch|tune|cpu)=native\b")
_DEMANDING = re.compile(r"(?<![\w-])-m(?:avx[\w.-]*|amx[\w-]+|arch=(?!native|x86-64(?:-v2)?(?![\w-]))[\w-]+)")


def for_any_processor(arguments: Sequence[str]) -> list[str]:
    def portable(native: re.Match[str]) -> str:
        return f"-march={_PORTABLE}" if native[1] == "arch" else "-mtune=generic"

    return [_NATIVE.sub(portable, word) for word in arguments]


def processor_notes(arguments: Sequence[str]) -> Iterator[str]:
    """A flag that names its instructions stays, since the package may choose among its files at run time."""
    text = " ".join(arguments)
    if "arch" in _NATIVE.findall(text):
        yield f"-march=native became -march={_PORTABLE}, so that other processors run the code"
    if flags := _DEMANDING.findall(text):
        yield f"the package compiles with {' '.join(flags)}, which not every processor runs"
