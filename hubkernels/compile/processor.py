"""Keeps the building machine's processor and GPU out of a binary that other machines load."""

import re
from collections.abc import Iterator, Sequence

# What every server of the last fifteen years has. AVX is not in it.
_PORTABLE = {"x86_64": "x86-64-v2", "aarch64": "armv8-a"}
# These are also found within a word, as in nvcc's -Xcompiler=-O3,-march=native.
_NATIVE = re.compile(r"(?<![\w-])-m(arch|tune|cpu)=native\b")
_DEMANDING = re.compile(r"(?<![\w-])-m(?:avx[\w.-]*|amx[\w-]+|arch=(?!native|x86-64(?:-v2)?(?![\w-]))[\w-]+)")
_GPU_OPTIONS = ("-arch", "--gpu-architecture")


def for_any_processor(arguments: Sequence[str], machine: str = "x86_64") -> list[str]:
    """nvcc's -arch=native is dropped, which leaves the architectures that the build itself names."""

    def portable(native: re.Match[str]) -> str:
        return f"-march={_PORTABLE[machine]}" if native[1] == "arch" else "-mtune=generic"

    return [_NATIVE.sub(portable, word) for word in _without_native_gpu(arguments)]


def processor_notes(arguments: Sequence[str], machine: str = "x86_64") -> Iterator[str]:
    """A flag that names its instructions stays, since the package may choose among its files at run time."""
    text = " ".join(arguments)
    if "arch" in _NATIVE.findall(text):
        yield f"-march=native became -march={_PORTABLE[machine]}, so that other processors run the code"
    if len(_without_native_gpu(arguments)) < len(arguments):
        yield "-arch=native was left out, so that the code does not depend on this machine's GPU"
    if flags := _DEMANDING.findall(text):
        yield f"the package compiles with {' '.join(flags)}, which not every processor runs"


def _without_native_gpu(arguments: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for word in arguments:
        option, _, value = word.partition("=")
        if word == "native" and kept and kept[-1] in _GPU_OPTIONS:
            kept.pop()
        elif option not in _GPU_OPTIONS or value != "native":
            kept.append(word)
    return kept
