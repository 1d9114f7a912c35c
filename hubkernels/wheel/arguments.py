"""Turns the command line that a package gives a compiler into the one that we run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

_SOURCE = re.compile(r"[^-@].*\.(cu|c|cc|cpp|cxx|c\+\+|C|s|S)")
_NO_LINK = {
    "-c",
    "-S",
    "-E",
    "-M",
    "-MM",
    "-fsyntax-only",
    "-dc",
    "--device-c",
    "--compile",
    "-ptx",
    "-cubin",
}
_GENCODE = re.compile(r"(-gencode|--generate-code|-arch|--gpu-architecture|-code|--gpu-code)(?:=(.*))?")
_HOST_COMPILER = re.compile(r"(-ccbin|--compiler-bindir)(?:=(.*))?")
_OUTPUTS = re.compile(r"(-o|-MF|--dependency-output)(?:=(.*))?")
_COMPILE_FLAGS = ("-c", "-dc", "-MD", "-MMD", "--generate-dependencies-with-compile")
_RPATH = re.compile(r"(?:--?rpath(?:=(.*))?|-R(.+)?)")


@dataclass(frozen=True)
class Recipe:
    """All that the wrappers know. It reaches them as JSON."""

    programs: dict[str, str]  # The real gcc, g++, nvcc and ninja.
    home: str  # Holds the wrappers in bin/, and CUDA's include/ and lib64/.
    stubs: str
    includes: list[str]  # Searched last.
    moved: dict[str, str]  # Include folders that our compiler cannot use, and what stands in for each.
    gencode: list[str]
    gencode_named: bool
    known_codes: list[str]  # Such as "86": all that this nvcc can build.
    portable: bool  # The binary leaves this machine.
    launcher: list[str]
    slots: int
    identity: str  # Changes with whatever the host compiler adds behind a compiler cache's back.


@dataclass(frozen=True)
class Call:
    sources: tuple[str, ...]
    objects: tuple[str, ...]
    output: str
    links: bool


def read_call(arguments: Sequence[str]) -> Call:
    output = next((b for a, b in pairwise(arguments) if a == "-o"), "")
    inputs = [word for word in arguments if word != output]
    sources = tuple(filter(_SOURCE.fullmatch, inputs))
    objects = tuple(word for word in inputs if word.endswith((".o", ".a")) or word.startswith("@"))
    links = bool(sources or objects or output) and _NO_LINK.isdisjoint(arguments)
    return Call(sources, objects, output, links)


def command_for(tool: str, arguments: Sequence[str], recipe: Recipe) -> list[str]:
    words = [_moved(word, recipe.moved) for word in arguments]
    if tool == "nvcc":
        return [recipe.programs[tool], *_nvcc(words, recipe)]
    compile_flags = ["-fno-gnu-unique", *(f"-idirafter{folder}" for folder in recipe.includes)]
    if not read_call(words).links or "-r" in words:
        return [recipe.programs[tool], *compile_flags, *words]
    return [recipe.programs[tool], *compile_flags, *_link(tool, words, recipe)]


def scan_for(tool: str, arguments: Sequence[str], recipe: Recipe) -> list[str]:
    """A command that only finds the headers of the file that `arguments` compile."""
    _, words = _take(_OUTPUTS, arguments)
    words = [word for word in words if word not in _COMPILE_FLAGS]
    if tool == "nvcc":
        words = [*_take(_GENCODE, words)[1], recipe.gencode[0]]
    return command_for(tool, [*words, "-M"], recipe)


def _moved(word: str, moved: dict[str, str]) -> str:
    flag = next((flag for flag in ("-I", "-isystem") if word.startswith(flag)), "")
    return flag + moved.get(word.removeprefix(flag), word.removeprefix(flag))


def _nvcc(arguments: Sequence[str], recipe: Recipe) -> list[str]:
    _, rest = _take(_HOST_COMPILER, arguments)
    own, rest = _take(_GENCODE, rest)
    ours = [f"-ccbin={recipe.home}/bin/g++", f"-I{recipe.home}/include", f"-L{recipe.home}/lib64"]
    ours += [f"-DHUBKERNELS_HOST_{recipe.identity}", "-Wno-deprecated-gpu-targets"]
    if not any("compress" in word for word in rest):
        ours.append("-Xfatbin=-compress-all")
    if not {"-ptx", "--ptx", "-cubin", "--cubin", "-E", "-M"}.isdisjoint(
        rest
    ):  # These take one architecture.
        return [*rest, *ours, *own]
    return [*rest, *ours, *_gencode(own, recipe)]


def _gencode(own: list[str], recipe: Recipe) -> list[str]:
    """A package's own list stands unless the user named one. Code for "9.0a" or the like always does."""
    codes = {flag: re.findall(r"(?:sm|compute|lto)_([0-9]+)([af]?)", flag) for flag in own}
    usable = [flag for flag in own if codes[flag] and all(n in recipe.known_codes for n, _ in codes[flag])]
    special = any(suffix for flag in usable for _, suffix in codes[flag])
    return usable if usable and (special or not recipe.gencode_named) else recipe.gencode


def _take(option: re.Pattern[str], arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The uses of an option that has a value, each as "name=value", and the other words."""
    taken, rest, words = [], [], iter(arguments)
    for word in words:
        if word in ("-Xcompiler", "-Xptxas", "-Xlinker", "-Xnvlink"):
            rest += [word, next(words, "")]
        elif match := option.fullmatch(word):
            taken.append(f"{match[1]}={next(words, '') if match[2] is None else match[2]}")
        else:
            rest.append(word)
    return taken, rest


def _link(tool: str, arguments: Sequence[str], recipe: Recipe) -> list[str]:
    words = [word for word in arguments if word not in ("-lstdc++", "-static-libstdc++")]
    is_cxx = tool == "g++" or len(words) < len(arguments)
    if recipe.portable:
        words = [*_without_absolute_rpaths(words), "-s", "-Wl,-z,noexecstack"]
    # The stubs' empty torch libraries come last, for where torch is a CPU build.
    words += [f"-L{recipe.home}/lib64", f"-L{recipe.stubs}"]
    words.append("-Wl,--gc-sections,--exclude-libs,libstdc++.a:libgcc.a:libcudart_static.a")
    if is_cxx and {"-static", "-nostdlib", "-nodefaultlibs"}.isdisjoint(words):
        # As toolchain/libstdcxx.py explains: the archive gives only what manylinux lacks.
        words += ["-xnone", *(["-nostdlib++"] if tool == "g++" else []), f"{recipe.stubs}/streams.o"]
        words += [f"{recipe.stubs}/libstdc++.so.6", "-l:libstdc++.a", "-lgcc"]
    # Today's glibc has these in libc, so packages no longer name them.
    return [*words, "-Wl,--as-needed", "-lm", "-lpthread", "-ldl", "-lrt", "-lutil"]


def _without_absolute_rpaths(arguments: Sequence[str]) -> Iterator[str]:
    """They name folders of this machine. What they were for, torch's libraries, is loaded already."""
    awaited, words = False, iter(arguments)
    for word in words:
        if word != "-Xlinker" and not word.startswith("-Wl,"):
            yield word
            continue
        for item in [next(words, "")] if word == "-Xlinker" else word.split(",")[1:]:
            match = None if awaited else _RPATH.fullmatch(item)
            if not awaited and not match:
                yield from ("-Xlinker", item)
                continue
            paths = (match[1] or match[2]) if match else item
            awaited = paths is None
            if kept := [path for path in (paths or "").split(":") if path.startswith("$")]:
                yield from ("-Xlinker", f"-rpath={':'.join(kept)}")
