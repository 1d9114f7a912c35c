"""Turns the command line that a package gives a compiler into the one that we run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from hubkernels.compile.flags import COMPRESS_GPU_CODE, PRIVATE_STATICS, QUIET_NVCC, link_flags
from hubkernels.compile.processor import for_any_processor

_SOURCE = re.compile(r"[^-@].*\.(cu|c|cc|cpp|cxx|c\+\+|C|s|S)")
_NO_LINK = {
    *("-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"),
    *("-dc", "--device-c", "--compile", "-ptx", "-cubin"),
}
_ONE_ARCHITECTURE = {"-ptx", "--ptx", "-cubin", "--cubin", "-E", "-M"}  # nvcc refuses a list with these.
_GENCODE = re.compile(r"(-gencode|--generate-code|-arch|--gpu-architecture|-code|--gpu-code)(?:=(.*))?")
_ARCHITECTURE = re.compile(r"(?:sm|compute|lto)_([0-9]+)([af]?)")
_WITH_PTX = re.compile(r"(?:code=[^=]*compute|(?:-arch|-architecture)=(?:sm|compute))_([0-9]+)\b")
_HOST_COMPILER = re.compile(r"(-ccbin|--compiler-bindir)(?:=(.*))?")
_OUTPUTS = re.compile(r"(-o|-MF|--dependency-output)(?:=(.*))?")
_HEADER_LIST = re.compile(r"(-MF|--dependency-output)(?:=(.*))?")
_LISTS_HEADERS = (
    *("-MD", "--generate-dependencies-with-compile"),
    *("-MMD", "--generate-nonsystem-dependencies-with-compile"),
)
_COMPILE_FLAGS = ("-c", "-dc", *_LISTS_HEADERS)
_RPATH = re.compile(r"(?:--?rpath(?:=(.*))?|-R(.+)?)")
_LIMITED_API = "Py_LIMITED_API"
_TORCH_LIBRARY = re.compile(r"(?:-l|(?:-l:|.*/)lib)((?:torch|c10)(?:_cpu|_cuda|_python)?)(?:\.so)?")


@dataclass(frozen=True)
class Recipe:
    """All that the wrappers know. It reaches them as JSON."""

    programs: dict[str, str]  # The real gcc, g++, nvcc and ninja.
    home: str  # Holds the wrappers in bin/, and CUDA's include/ and lib64/.
    stubs: str
    includes: list[str]  # Searched last.
    moved: dict[str, str]  # Include folders that our compiler cannot use, and what stands in for each.
    gencode: list[str]
    gencode_named: bool  # The user chose the architectures.
    known_codes: list[str]  # Such as "86": all that this nvcc can build.
    portable: bool  # The binary leaves this machine.
    launcher: list[str]
    memory: int  # A guess in bytes, for a file that has never been compiled.
    identity: str  # Changes with whatever the host compiler adds behind a compiler cache's back.
    root: str = "/"  # Files are named to the user as they are seen from here.
    file_names: dict[str, str] = field(default_factory=dict)  # What `__FILE__` shows for each folder.
    jobs: int = 1
    bridge: list[str] = field(default_factory=list)  # Flags that come first, or none for ATen itself.
    limited_api: list[str] = field(default_factory=list)  # Flags that come next, to serve every Python.
    per_python: list[str] = field(default_factory=list)  # Folders that differ among the Pythons to build for.
    keep_going: bool = False  # Compile every file even after one has failed.
    cuda_defaults: list[str] = field(default_factory=list)  # Each NAME=VALUE counts unless NAME is given.
    # The user's flags, which come last so that they override the package's.
    cxx_flags: list[str] = field(default_factory=list)
    cuda_flags: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)
    machine: str = "x86_64"  # That the code is for.
    is_cross: bool = False


@dataclass(frozen=True)
class Invocation:
    """What a compiler's command line asks for."""

    sources: tuple[str, ...]
    objects: tuple[str, ...]
    output: str
    links: bool


def read_invocation(arguments: Sequence[str]) -> Invocation:
    output = next((value for flag, value in pairwise(arguments) if flag == "-o"), "")
    inputs = [word for word in arguments if word != output]
    sources = tuple(filter(_SOURCE.fullmatch, inputs))
    # "@file" is a file of further arguments, which builds use for long lists of objects.
    objects = tuple(word for word in inputs if word.endswith((".o", ".a")) or word.startswith("@"))
    links = bool(sources or objects or output) and _NO_LINK.isdisjoint(arguments)
    return Invocation(sources, objects, output, links)


def command_for(tool: str, arguments: Sequence[str], recipe: Recipe) -> list[str]:
    words = [_moved(word, recipe.moved) for word in arguments]
    invocation = read_invocation(words)
    if invocation.sources:
        words += recipe.cuda_flags if tool == "nvcc" else recipe.cxx_flags
        limited = recipe.limited_api
        if any(_LIMITED_API in word for word in words):  # The package or the user has chosen another Python.
            limited = [flag for flag in limited if _LIMITED_API not in flag]
        words = [*recipe.bridge, *limited, *words]
    if recipe.portable:
        given, words = words, for_any_processor(words, recipe.machine)
        if tool == "nvcc" and len(words) < len(given) and not _ONE_ARCHITECTURE.isdisjoint(words):
            words += recipe.gencode[:1]  # In place of -arch=native, since `_nvcc` adds no list to these.
    if tool == "nvcc":
        return [recipe.programs[tool], *_nvcc(words, recipe)]
    if invocation.links and "-r" not in words:  # -r only joins objects into another.
        words = _link(tool, [*words, *recipe.link_flags], recipe)
    includes = [f"-idirafter{folder}" for folder in recipe.includes]
    renames = [f"-ffile-prefix-map={folder}={name}" for folder, name in recipe.file_names.items()]
    return [recipe.programs[tool], PRIVATE_STATICS, *includes, *renames, *words]


def scan_for(tool: str, arguments: Sequence[str], recipe: Recipe) -> list[str]:
    """A command that only finds the headers of the file that `arguments` compile."""
    _, words = _take(_OUTPUTS, arguments)
    words = [word for word in words if word not in _COMPILE_FLAGS]
    if tool == "nvcc":
        words = [*_take(_GENCODE, words)[1], recipe.gencode[0]]
    return command_for(tool, [*words, "-M"], recipe)


def with_header_list(command: Sequence[str], spare: str) -> list[str]:
    """Makes nvcc list all headers, with the flags that ccache knows. `spare` takes a list that none wants."""
    files, words = _take(_HEADER_LIST, command)
    words = [word for word in words if word not in _LISTS_HEADERS]
    if files:
        return [*words, "-MD", "-MF", files[-1].partition("=")[2]]
    if len(words) < len(command):  # The package expects the list beside the object.
        spare = f"{read_invocation(words).output.rpartition('.')[0]}.d"
    return [*words, "-MD", "-MF", spare]


def without_folders(command: Sequence[str], folders: Sequence[str]) -> list[str]:
    """Points each flag that names one of them at a folder that does not exist."""
    words = list(command)
    for folder in folders:
        words = [re.sub(rf"{re.escape(folder)}/.*", "/nonexistent", word) for word in words]
    return words


def _moved(word: str, moved: dict[str, str]) -> str:
    """A folder comes joined to its flag, or as a word of its own."""
    for flag in ("-I", "-isystem", ""):
        if word.startswith(flag) and word.removeprefix(flag) in moved:
            return flag + moved[word.removeprefix(flag)]
    return word


def _nvcc(arguments: Sequence[str], recipe: Recipe) -> list[str]:
    _, rest = _take(_HOST_COMPILER, arguments)
    own_gencode, rest = _take(_GENCODE, rest)
    # nvcc links through our g++ wrapper too, which adds the portable libraries.
    ours = [f"-ccbin={recipe.home}/bin/g++", f"-I{recipe.home}/include", f"-L{recipe.home}/lib64"]
    ours += [f"-DHUBKERNELS_HOST_{recipe.identity}", QUIET_NVCC]
    ours += [flag for flag in recipe.cuda_defaults if flag.partition("=")[0] not in " ".join(rest)]
    if not any("compress" in word for word in rest):
        ours.append(COMPRESS_GPU_CODE)
    if _ONE_ARCHITECTURE.isdisjoint(rest):
        return [*rest, *ours, *_gencode(own_gencode, recipe)]
    return [*rest, *ours, *own_gencode]


def _gencode(own: list[str], recipe: Recipe) -> list[str]:
    """A package's own list stands unless the user named one. Code for "9.0a" or the like always does."""
    usable, replacements, is_specific = [], [], False
    for flag in own:
        codes = _ARCHITECTURE.findall(flag)
        if codes and all(number in recipe.known_codes for number, _ in codes):
            usable.append(flag)
            is_specific |= any(suffix for _, suffix in codes)
        elif ptx := _WITH_PTX.search(flag):
            # This nvcc cannot make the PTX that was to serve later GPUs, so our architectures serve them.
            replacements += [each for each in recipe.gencode if _number(each) >= int(ptx[1])]
    if is_specific:
        return usable
    if usable and not recipe.gencode_named:
        return list(dict.fromkeys(usable + replacements))
    return recipe.gencode


def _number(gencode: str) -> int:
    return int(_ARCHITECTURE.findall(gencode)[0][0])


def _take(option: re.Pattern[str], arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The uses of an option that has a value, each as "name=value", and the other words."""
    taken, rest, words = [], [], iter(arguments)
    for word in words:
        if word in ("-Xcompiler", "-Xptxas", "-Xlinker", "-Xnvlink"):
            rest += [word, next(words, "")]
        elif match := option.fullmatch(word):
            value = next(words, "") if match[2] is None else match[2]
            taken.append(f"{match[1]}={value}")
        else:
            rest.append(word)
    return taken, rest


def _link(tool: str, arguments: Sequence[str], recipe: Recipe) -> list[str]:
    words = [word for word in arguments if word not in ("-lstdc++", "-static-libstdc++")]
    wants_cxx = tool == "g++" or len(words) < len(arguments)
    has_own_runtime = not {"-static", "-nostdlib", "-nodefaultlibs"}.isdisjoint(words)
    if recipe.portable:
        words = _without_absolute_rpaths(words)
    if recipe.bridge:
        words = _with_bridged_libraries(words, recipe.stubs)
    cxx = wants_cxx and not has_own_runtime
    flags = link_flags(recipe.stubs, driver=tool, cxx=cxx, portable=recipe.portable)
    return [*words, f"-L{recipe.home}/lib64", *flags]


def _with_bridged_libraries(arguments: Sequence[str], stubs: str) -> list[str]:
    """The real libraries export parts of libstdc++ by accident, and another release may not.

    libtorch_python is left out altogether, since it has no stable interface. A torch for CPUs lacks the
    libraries for CUDA, so libtorch takes their place, which brings them where they exist.

    NVIDIA's libraries stay only if they are used, since each ties the binary to one CUDA. Torch's CMake files
    always name NVRTC.
    """
    from hubkernels.targets.matrix import LIBRARIES  # Only a link pays for this import.

    kept, named, of_nvidia = [], [], []
    for for_linker, word in _split_linker_options(arguments):
        if library := _TORCH_LIBRARY.fullmatch(word):
            named.append("torch" if library[1].endswith("_cuda") else library[1])
        elif re.fullmatch(rf"(-l|.*/lib)({LIBRARIES})(Lt)?(\.so[.\d]*)?", word):
            of_nvidia.append(word)
        else:
            kept += ["-Xlinker", word] if for_linker else [word]
    files = [f"{stubs}/lib{name}.so" for name in dict.fromkeys(named) if name != "torch_python"]
    libraries = ["-Wl,--no-as-needed", *files, "-Wl,--as-needed", *of_nvidia]
    return [*kept, "-xnone", "-Wl,--push-state", *libraries, "-Wl,--pop-state"]


def _without_absolute_rpaths(arguments: Sequence[str]) -> list[str]:
    """They name folders of this machine. What they were for, torch's libraries, is loaded already."""
    kept = []
    paths_follow = False  # "-rpath" and its value can be in different words.
    for for_linker, word in _split_linker_options(arguments):
        if not for_linker:
            kept.append(word)
            continue
        if paths_follow:
            paths, paths_follow = word, False
        elif option := _RPATH.fullmatch(word):
            paths = option[1] or option[2] or ""
            paths_follow = not paths
        else:
            kept += ["-Xlinker", word]
            continue
        relative = [path for path in paths.split(":") if path.startswith("$")]  # Such as $ORIGIN/lib.
        if relative:
            kept += ["-Xlinker", f"-rpath={':'.join(relative)}"]
    return kept


def _split_linker_options(arguments: Sequence[str]) -> Iterator[tuple[bool, str]]:
    """Each word, and whether it is one that "-Wl," or "-Xlinker" hands to the linker."""
    words = iter(arguments)
    for word in words:
        if word == "-Xlinker":
            yield True, next(words, "")
        elif word.startswith("-Wl,"):
            for item in word.split(",")[1:]:
                yield True, item
        else:
            yield False, word
