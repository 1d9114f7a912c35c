"""Keeps the building machine's processor and GPU out of a binary that other machines load."""

import re
from collections.abc import Iterator, Sequence

# What every server of the last fifteen years has. AVX is not in it.
_PORTABLE = {"x86_64": "x86-64-v2", "aarch64": "armv8-a"}
# These are also found within a word, as in nvcc's -Xcompiler=-O3,-march=native.
_NATIVE = re.compile(r"(?<![\w-])-m(arch|tune|cpu)=native\b")
_DEMANDING = re.compile(
    r"(?<![\w-])-m(?:avx[\w.-]*|amx[\w-]+|(?:arch|cpu)=(?!native|(?:x86-64(?:-v2)?|armv8-a)(?![\w+-]))[\w.+-]+)"
)
# They choose among x86's instructions. One that would change what the code means is left for gcc to refuse.
_ONLY_X86 = re.compile(
    r"(?<![\w-])(?:-m(?:no-)?(?:(?:avx|s?sse|amx-|fma|bmi|xsave|prefer-avx|prefer-vector-width=)[\w.-]*"
    r"|64|abm|adx|aes|crc32|cx16|f16c|gfni|lzcnt|mmx|movbe|pclmul|popcnt|prfchw|rdrnd|rdseed|sha|vaes|vpclmulqdq"
    r"|vzeroupper|fpmath=sse|arch=(?!armv|native)[\w-]+"
    r"|tune=(?:intel|nocona|core|nehalem|\w*(?:bridge|well|lake|rapids)|[bz][dn]ver)[\w-]*)"
    r"|-fcf-protection(?:=\w+)?)(?![\w=-])"
)
_ONLY_ARM = re.compile(r"(?<![\w-])-m(?:arch=armv|(?:cpu|tune)=(?:cortex|neoverse|grace))[\w.+-]*")
_FOREIGN = {"x86_64": _ONLY_ARM, "aarch64": _ONLY_X86}
# It changes nothing, and gcc and nvcc both take it. So it can stand anywhere, also after -Xcompiler.
_NO_FLAG = "-UHUBKERNELS_LEFT_OUT"
_GPU_OPTIONS = ("-arch", "--gpu-architecture")


def for_machine(arguments: Sequence[str], machine: str) -> list[str]:
    """Without the flags that only the other machine's compiler has."""
    return [_FOREIGN[machine].sub(_NO_FLAG, word) for word in arguments]


def machine_notes(arguments: Sequence[str], machine: str) -> Iterator[str]:
    if flags := dict.fromkeys(_FOREIGN[machine].findall(" ".join(arguments))):
        yield f"{' '.join(flags)} was left out, since the compiler for {machine} has no such flag"


def for_any_processor(arguments: Sequence[str], machine: str) -> list[str]:
    """nvcc's -arch=native is dropped, which leaves the architectures that the build itself names."""

    def portable(native: re.Match[str]) -> str:
        return f"-march={_PORTABLE[machine]}" if native[1] == "arch" else "-mtune=generic"

    return [_NATIVE.sub(portable, word) for word in _without_native_gpu(arguments)]


def processor_notes(arguments: Sequence[str], machine: str) -> Iterator[str]:
    """A flag that names its instructions stays, since the package may choose among its files at run time."""
    text = " ".join(for_machine(arguments, machine))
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
