"""The command lines that compile one file, with g++ or nvcc."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hubkernels.builder.headers import Preprocessing, framework_headers
from hubkernels.builder.profiles import Profile
from hubkernels.builder.step import KERNEL_ID, Step, object_path, tool_path
from hubkernels.compile.flags import COMPRESS_GPU_CODE, PRIVATE_STATICS, QUIET_NVCC, gencode_flags
from hubkernels.compile.jobs import GIB
from hubkernels.compile.processor import for_any_processor, for_machine
from hubkernels.compile.workspace import short_hash
from hubkernels.errors import ProjectError
from hubkernels.project.selection import Target
from hubkernels.project.sources import Reach
from hubkernels.release.variant import Variant
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.processors import own_machine
from hubkernels.targets.version import Version
from hubkernels.toolchain import tools
from hubkernels.toolchain.cuda import TARGET, TARGET_FLAG
from hubkernels.toolchain.cutlass import INCLUDES

_HOST_FLAGS = (
    "-fPIC",
    "-ffunction-sections",
    "-fdata-sections",
    PRIVATE_STATICS,
    "-no-canonical-prefixes",  # These two keep the cache's path out of __FILE__.
    "-fno-canonical-system-headers",
)
_RELOCATABLE = re.compile(r"(?<!\S)(?:-rdc|--relocatable-device-code)[= ](true|false)(?!\S)")
_COMPILE_RELOCATABLE = ("-dc", "--device-c")  # Short for "-rdc=true -c".


@dataclass(frozen=True)
class Unit:
    """One file to compile, with what build.toml asks for it."""

    source: str
    include: tuple[str, ...]
    flags: tuple[str, ...]
    archs: tuple[Architecture, ...]
    reach: Reach
    cutlass: tools.Tool | None
    # Both are set if the project's own file is compiled, and not the workspace's copy.
    root: str = ""
    content: str = ""  # A hash of the files in its reach.

    @property
    def path(self) -> str:
        return _operand(posixpath.join(self.root, self.source))

    @property
    def include_options(self) -> list[str]:
        folders = list(self.include)
        if self.root:
            # The copy comes last, for the headers that we write into it.
            own = [posixpath.normpath(posixpath.join(self.root, folder)) for folder in folders]
            folders = [*own, *folders, posixpath.dirname(self.source) or "."]
        return [f"-I{_operand(folder)}" for folder in folders]

    @property
    def is_cuda(self) -> bool:
        return self.source.endswith(".cu")

    @property
    def is_relocatable(self) -> bool:
        """Its device code may call that of other files, and so needs a device link."""
        if not self.is_cuda:
            return False
        choices = _RELOCATABLE.findall(" ".join(self.flags))  # nvcc takes the last.
        return choices[-1:] == ["true"] or any(flag in _COMPILE_RELOCATABLE for flag in self.flags)


def preprocessing(unit: Unit, target: Target) -> Preprocessing:
    """It holds only what the file needs, so that variants share its object where they can."""
    needs = unit.reach.needs
    framework = framework_headers(target) if "torch" in needs else Preprocessing()
    used = [tools.compiler(target.machine), *framework.tools]
    options = [*unit.include_options, *_definitions(unit, target.variant), *framework.options]
    cuda = target.toolkit if unit.is_cuda or "cuda" in needs else None
    if cuda:
        used.append(tools.cuda(cuda))
        if unit.cutlass:
            used.append(unit.cutlass)
        options += _cuda_includes(cuda, unit.cutlass)
        if "cuda-extras" in needs:
            used.append(tools.cuda_extras(cuda))
            options.append(f"-I{tool_path(used[-1])}/{TARGET}/include")
    return replace(framework, tools=tuple(used), options=tuple(options), cuda=cuda)


def compile_step(unit: Unit, target: Target, profile: Profile) -> Step:
    machine, found = target.machine, preprocessing(unit, target)
    _refuse_sanitizers(unit, profile)
    unit = replace(unit, flags=tuple(for_any_processor(for_machine(unit.flags, machine), machine)))
    options = [*profile.defaults, *found.options]
    if unit.is_cuda:
        assert found.cuda
        command = [*_nvcc_compile(unit, machine, found.cuda, found.standard, options), *profile.nvcc_flags]
    else:
        language = "-xc" if unit.source.endswith(".c") else f"-std=gnu++{found.standard}"
        command = [cxx(machine), language, *_HOST_FLAGS, *options, *unit.flags, *profile.host_flags]

    # The id is not in the command yet, so a file that uses it is told apart by its binary.
    owner = target.build if "name" in unit.reach.needs else ""
    output = object_path(unit.source, [unit.source, command, [tool.pin for tool in found.tools], owner])
    if unit.content:  # Ninja goes by a file's time, and would miss a change that comes with an older one.
        command.append(f"-DHUBKERNELS_CONTENT_{unit.content}")
    command += ["-MD", "-MF", f"{output}.d", "-c", unit.path, "-o", output]
    label = _label(unit.source, found, machine)
    archs = len(unit.archs) if unit.is_cuda else 0
    return Step(
        label,
        output,
        tuple(command),
        frozenset(found.tools),
        _memory_guess(unit, target),
        architectures=archs,
    )


def _definitions(unit: Unit, variant: Variant) -> list[str]:
    # Neither Ninja nor ccache would notice a new header that hides the one that was used. This makes them.
    definitions = [f"-DHUBKERNELS_FILES_{short_hash(sorted(unit.reach.files))}"]
    if "name" in unit.reach.needs:
        prefix = "TVM_FFI" if variant.framework == "tvm-ffi" else "TORCH"
        definitions.append(f"-D{prefix}_EXTENSION_NAME={KERNEL_ID}")
    if unit.is_cuda or "backend" in unit.reach.needs:
        definitions += ["-DCUDA_KERNEL", "-DUSE_CUDA=1"] if variant.backend == "cuda" else ["-DCPU_KERNEL"]
    return definitions


def _cuda_includes(cuda: Version, cutlass: tools.Tool | None) -> list[str]:
    folders = [f"{tool_path(cutlass)}/{folder}" for folder in INCLUDES] if cutlass else []
    toolkit = f"{tool_path(tools.cuda(cuda))}/{TARGET}/include"
    folders.append(toolkit)
    if cuda.major >= 13:  # It moved Thrust, CUB and libcu++ there.
        folders.append(f"{toolkit}/cccl")
    return [f"-I{folder}" for folder in folders]


def cxx(machine: str) -> str:
    return f"{tool_path(tools.compiler(machine))}/bin/{machine}-conda-linux-gnu-g++"


def nvcc(machine: str, cuda: Version, archs: Sequence[Architecture]) -> list[str]:
    return [
        f"{tool_path(tools.cuda(cuda))}/bin/nvcc",
        # ccache knows this flag only as two words. Otherwise its key depends on the system's gcc.
        *("-ccbin", cxx(machine)),
        TARGET_FLAG,
        f"-Xcompiler={','.join(_HOST_FLAGS)}",
        COMPRESS_GPU_CODE,
        QUIET_NVCC,
        *gencode_flags(archs),
    ]


def _nvcc_compile(unit: Unit, machine: str, cuda: Version, standard: str, options: list[str]) -> list[str]:
    _refuse_shell_syntax(unit)
    command = nvcc(machine, cuda, unit.archs)
    command += ["--forward-unknown-to-host-compiler", "--expt-relaxed-constexpr", "--extended-lambda"]
    command.append("-DENABLE_FP8")
    if not any(flag.startswith(("-std", "--std")) for flag in unit.flags):
        command.append(f"-std=c++{standard}")
    # Left alone, nvcc puts a hash of the file's absolute path, or else a random number, into symbol names.
    name = short_hash(unit.source)
    command += [f"-Xcudafe=--orig_src_path_name={name}", f"-Xcicc=--orig_src_path_name,{name}"]
    if cuda >= Version(12, 9):
        command.append(f"--frandom-seed=0x{name}")
    command += options
    for flag in unit.flags:
        if flag in _COMPILE_RELOCATABLE:
            command.append("-rdc=true")
        # Kernels pass this flag to every toolkit, since upstream drops it for those that lack it.
        elif cuda >= Version(12, 8) or "-static-global-template-stub" not in flag:
            command.append(flag)
    return command


def _refuse_shell_syntax(unit: Unit) -> None:
    """nvcc runs its tools through a shell, with paths and definitions in double quotes and the rest bare."""
    patterns = dict.fromkeys((unit.path, *unit.include), r'[$`"\\]')
    for flag in unit.flags:
        patterns[flag] = r"[$`]" if flag.startswith("-D") else r"[$`;|&<>]"
    for text, pattern in patterns.items():
        if found := re.search(pattern, text):
            raise ProjectError(
                f"build.toml: nvcc would let a shell read the {found[0]} in {text!r}.",
                "Rename the path, or move the definition into a header.",
            )


def _refuse_sanitizers(unit: Unit, profile: Profile) -> None:
    """Unless they only trap, they need a run-time library that no user has."""
    flags = " ".join(unit.flags)
    if "-fsanitize=" in flags and not re.search(r"-fsanitize-\S*trap", flags) and not profile.link_flags:
        raise ProjectError(
            f"build.toml: with -fsanitize in the flags of {unit.source}, the kernel would not load.",
            "Take it out, and pass `--sanitize address` or `--sanitize undefined` to `build` or `test`.",
        )


def _label(source: str, found: Preprocessing, machine: str) -> str:
    facts = []
    if found.framework:
        facts.append(found.framework)
    if found.cuda:
        facts.append(f"CUDA {found.cuda}")
    if machine != own_machine():
        facts.append(machine)
    return f"{source} ({', '.join(facts)})" if facts else source


def _memory_guess(unit: Unit, target: Target) -> int:
    memory = GIB // 2
    if "torch" in unit.reach.needs and target.bridged:
        memory += GIB // 2
    elif "torch" in unit.reach.needs:
        memory += 2 * GIB if unit.is_cuda else GIB
    if unit.is_cuda:
        memory += 3 * GIB if unit.cutlass else GIB
    return memory


def _operand(path: str) -> str:
    """So that a compiler does not take the path for an option, or for a file of options."""
    return f"./{path}" if path.startswith(("-", "@", "=")) else path
