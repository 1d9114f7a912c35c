"""The fix for each error that old or incomplete packages are known to meet."""

import re
import shlex
from pathlib import Path

from hubkernels.sources.build_variables import SET_BY_US
from hubkernels.sources.package import PackageFolder, Source
from hubkernels.sources.source_files import SOURCE_SUFFIXES
from hubkernels.text import abridged, listed
from hubkernels.toolchain.headers import library_with_header

_PATCH = "`--patch FILE` applies a diff without touching the source."
_BRIDGE = "`--abi stable` still has it."
_OF_CUDA = re.compile(r"(cuda|cublas|cufft|curand|cusolver|cusparse|nvrtc)\w*\.h|(thrust|cub|cuda)/.*")
_SYSTEM_LIBRARIES = {
    "EGL": 1,
    "GL": 1,
    "GLU": 1,
    "GLX": 0,
    "OpenGL": 0,
    "X11": 6,
    "z": 1,
}  # With their versions.
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '([^'.]+)")
_MISSING_TOOL = re.compile(
    r"(?i)(?:No such file or directory: '|\b)(cmake|meson|swig)(?:'|: .*not found| must be installed)"
)
_MISSING_FILE = re.compile(
    r"No such file|missing and no known rule|No rule to make|does not exist|Cannot find source file"
)
_FLAG_OF_SETUP = re.compile(r"""["'](--\w+_ext(?=["'])|--[\w-]+(?=["']\s+(?:not\s+)?in\s+sys\.argv))""")
# With the value that it is compared with, if that stands beside it.
_VARIABLE_OF_SETUP = re.compile(
    r"""(?:getenv\(|environ\.get\(|environ\[)\s*["']([A-Z][A-Z0-9_]+)[^)\]]*.(?:\s*==\s*["'](\w+))?"""
)
_COMPILED = (*SOURCE_SUFFIXES, ".c", ".pyx")
_REPOSITORY = re.compile(r"https://(github\.com|gitlab\.com|codeberg\.org)/[\w.-]+/[\w.-]*\w")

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
        r"fatal error: (\w*intrin|cpuid)\.h: No such file",
        f"That header is only for x86, and the package has no code for Arm in its place. {_PATCH}",
    ),
    (
        r"arm_\w+\.h.*target specific option mismatch",
        "The code needs more than the oldest Arm processors have. For Grace, DGX Spark and Jetson Thor,"
        " add `--cxx-flags=-march=armv8.4-a+fp16+bf16+i8mm`.",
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
        f"CUDA 13 has removed this. Add `--cuda 12.8`, for ATen with such a torch, or change it: {_PATCH}",
    ),
    (
        r"texture is not a template",
        f"CUDA 12 has removed texture references. Use cudaTextureObject_t: {_PATCH}",
    ),
    (
        r"Instruction '(?:wgmma|setmaxnreg)\S*.*not supported on \.target 'sm_90'",
        "Only Hopper has this instruction, and only as the architecture 9.0a. Add `--arch 9.0a`."
        " If you need no code for Hopper, name only other GPUs, as in `--arch 12.0`.",
    ),
    (
        r"Instruction '(?:wgmma|setmaxnreg)\S*.*not supported",
        "Only Hopper has this instruction, and the package compiles it for every GPU. To build for Hopper"
        " alone, drop `--for` and `--arch`, and add `--arch 9.0a`. Other GPUs need a build without that"
        f" code: {_PATCH}",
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
        if re.search(pattern, text):
            return remedy
    return None


def header_remedy(header: str, source: Source) -> str:
    library = library_with_header(header)
    if submodules := submodule_remedy(source):
        return f"{submodules} `--headers {library}` brings a release of it too." if library else submodules
    if within := _misplaced_header(header, source):
        return within
    if library:
        return f"The header {header} belongs to {library}. Add `--headers {library}`."
    if _OF_CUDA.fullmatch(header) and not source.may_use_cuda:
        return f"The header {header} belongs to CUDA, which the package does not ask for. Add `--cuda 12.8`."
    lead = f"The header {header} is not in the package, nor where the compiler looks."
    other = "If it is a library's, fetch that, and name its include folder with `--include`."
    return " ".join(filter(None, [lead, _sdist_remedy(source), other]))


def _misplaced_header(header: str, source: Source) -> str | None:
    names = source.files if isinstance(source, PackageFolder) else []
    for name in (name for name in names if f"/{name}".lower().endswith(f"/{header}".lower())):
        folder, spelling = name[: -len(header)], name[-len(header) :]
        if spelling != header:
            return f"The package has {name}, and Linux tells capitals apart. Correct the #include: {_PATCH}"
        option = f"`--include {shlex.quote(str(Path('CLONE' if source.top else source.path, folder)))}`"
        step = "Clone it as CLONE, and add" if source.top else "Add"
        return f"The package has {name}, and does not tell the compiler where. {step} {option}."
    return None


def library_remedy(library: str) -> str:
    file = f"lib{library}.so.{_SYSTEM_LIBRARIES.get(library, 'N')}"
    if library in ("cudnn", "nccl"):
        return f"The library {library} comes with torch. Add `--headers {library}`."
    return (
        f"The library {library} is not in the package, torch or CUDA. If your users' machines have it, add"
        f" `--system-lib {file}`{', with N as `ldconfig -p` shows it' * file.endswith('N')}."
        " To link a static copy into the wheel, name its folder with `--link-flags=-LDIR`."
    )


def backend_remedy(error: str, source: Source) -> str:
    """For an error of setup.py, or of a tool other than the compilers."""
    if missing := _MISSING_MODULE.search(error):
        remedy = f"If the build needs {missing[1]}, add its package with `--with`."
        return " ".join(filter(None, [remedy, _sdist_remedy(source)]))
    if tool := _MISSING_TOOL.search(error):
        return f"Add `--with {tool[1].lower()}`."
    lacks_file = _MISSING_FILE.search(error) and _sdist_remedy(source)
    return submodule_remedy(source) or lacks_file or f"Correct that in the package. {_PATCH}"


def switch_remedy(source: Source) -> str:
    """For a package that builds its extension only on request."""
    if not isinstance(source, PackageFolder) or not any(name.endswith(_COMPILED) for name in source.files):
        return "It has no C, C++ or CUDA file, so it may be plain Python, which pip installs as it is."
    flags = dict.fromkeys(_FLAG_OF_SETUP.findall(source.build_scripts))
    variables = dict(_VARIABLE_OF_SETUP.findall(source.build_scripts))
    options = [f"`--config-settings=--build-option={flag}`" for flag in flags]
    settings = [
        f"{name}={value}".rstrip("=") for name, value in variables.items() if not SET_BY_US.fullmatch(name)
    ]
    ways = [f"{verb} {abridged(found)}" for verb, found in (("add", options), ("set", settings)) if found]
    if not ways:
        return "See which setting its build wants. `--config-settings KEY=VALUE` passes one, as with pip."
    return f"Its setup.py may build that only on request: {', or '.join(ways)}."


def _sdist_remedy(source: Source) -> str | None:
    if not isinstance(source, PackageFolder) or not (info := source.path / "PKG-INFO").is_file():
        return None
    found = _REPOSITORY.search(info.read_text("utf-8", errors="replace").partition("\n\n")[0])
    url = f"git+{found[0]}" if found else "git+URL"
    return f"An sdist often lacks files of its project, so build its repository: `hubkernels wheel {url}`."


def submodule_remedy(source: Source) -> str | None:
    if not isinstance(source, PackageFolder) or not (empty := source.empty_submodules):
        return None
    lead = f"The git submodule {listed(empty)} is empty."
    if source.checkout and (source.checkout / ".git").exists():
        return f"{lead} Run `git submodule update --init --recursive` in {source.checkout}."
    return f"{lead} An archive leaves submodules out, so name the package by its git+ URL."
