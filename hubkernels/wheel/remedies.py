"""The fix for each error that old or incomplete packages are known to meet."""

import re

from hubkernels.sources.package import PackageFolder, Source
from hubkernels.text import listed
from hubkernels.toolchain.headers import library_with_header

_PATCH = "`--patch FILE` applies a diff without touching the source."
_BRIDGE = "`--abi stable` still has it."

# A pattern for the compiler's words, with all quotation marks made alike, and what to do. The first counts.
_KNOWN = [
    (
        r"DeprecatedTypeProperties.*ScalarType",
        f"torch no longer takes x.type() as a dtype. {_BRIDGE} Or write x.scalar_type(): {_PATCH}",
    ),
    (
        r"THC/THC\w*\.\w+: No such file|'THC\w+' (was not declared|is undefined|does not name)",
        f"torch has removed THC. `--abi stable` has its common parts. Or port it to ATen: {_PATCH}",
    ),
    (
        r"'AT_CHECK' (was not declared|is undefined)",
        "torch has renamed it. Add `--cxx-flags=-DAT_CHECK=TORCH_CHECK --cuda-flags=-DAT_CHECK=TORCH_CHECK`.",
    ),
    (
        r"#error.*C\+\+ ?(17|20)",
        "The package asks for an older C++ than torch needs."
        r" Add `--cxx-flags=-std=c++\1 --cuda-flags=-std=c++\1`.",
    ),
    (
        r"target specific option mismatch",
        "The code needs newer processors than a portable wheel may count on. If all of yours have AVX2,"
        " add `--cxx-flags=-march=x86-64-v3`.",
    ),
    (
        r"(?:operand types are|conversion function|constructor).*__(?:nv_bfloat16|half)",
        "torch turns off CUDA's operators for half types. Turn them on with `--cuda-flags="
        "'-U__CUDA_NO_HALF_OPERATORS__ -U__CUDA_NO_HALF_CONVERSIONS__ -U__CUDA_NO_HALF2_OPERATORS__"
        " -U__CUDA_NO_BFLOAT16_CONVERSIONS__'`.",
    ),
    (r"--(?:expt-)?extended-lambda", "Add `--cuda-flags=--extended-lambda`."),
    (r"error.*\[-Werror", "The package makes errors of warnings that are new. Add `--cxx-flags=-w`."),
    (r"error.*\[-fpermissive\]", "Older compilers allowed this. Add `--cxx-flags=-fpermissive`."),
    (
        r"'cub' has no member '(?:Sum|Max|Min|\w+Iterator|LaneId)'"
        r"|'cudaDeviceProp' has no member (?:named )?'(?:clockRate|memoryClockRate|computeMode)'",
        f"CUDA 13 has removed this. Choose a torch for CUDA 12 and `--cuda 12.8`, or change it: {_PATCH}",
    ),
    (
        r"texture is not a template",
        f"CUDA 12 has removed texture references. Use cudaTextureObject_t: {_PATCH}",
    ),
    (
        r"Feature '.*' (?:requires|not supported on) \.target"
        r"|identifier '(?:__hfma|__nv_bfloat)\w*' is undefined",
        "One of the architectures lacks an instruction that the code uses. Name others with `--arch`.",
    ),
]


def known_remedy(error: str) -> str | None:
    text = re.sub(r"[\u2018\u2019\"]", "'", error)
    for pattern, remedy in _KNOWN:
        if found := re.search(pattern, text):
            return found.expand(remedy)
    return None


def header_remedy(header: str, source: Source) -> str:
    library = library_with_header(header)
    if submodules := submodule_remedy(source):
        return f"{submodules} `--headers {library}` brings a release of it too." if library else submodules
    if library:
        return f"The header {header} belongs to {library}. Add `--headers {library}`."
    return (
        f"The header {header} is not in the package, torch or CUDA. Fetch the library that has it, and name"
        " its include folder with `--include`."
    )


def submodule_remedy(source: Source) -> str | None:
    if not isinstance(source, PackageFolder) or not (empty := source.empty_submodules):
        return None
    lead = f"The git submodule {listed(empty)} is empty."
    if source.checkout and (source.checkout / ".git").exists():
        return f"{lead} Run `git submodule update --init --recursive` in {source.checkout}."
    return f"{lead} An archive leaves submodules out, so name the package by its git+ URL."
