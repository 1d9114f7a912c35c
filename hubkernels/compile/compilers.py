"""Our toolchain, made to look like a machine's own: gcc, g++ and nvcc on the path, and a CUDA_HOME."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import ninja

from hubkernels import bridge
from hubkernels.compile.flags import gencode_flags
from hubkernels.compile.jobs import GIB
from hubkernels.compile.launcher import ccache_defaults, launcher_command
from hubkernels.compile.processes import python_script
from hubkernels.compile.processor import for_machine, machine_notes
from hubkernels.compile.supervisor import Supervisor
from hubkernels.compile.workspace import short_hash
from hubkernels.compile.wrappers import wrapper
from hubkernels.compile.wrappers.arguments import Recipe
from hubkernels.compile.wrappers.wrapper import NOTES, RECIPE, SESSION
from hubkernels.paths import DATA, cache_dir
from hubkernels.progress import SILENT, Progress
from hubkernels.project.settings import Settings
from hubkernels.targets.extension import Target
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.processors import X86_64, own_machine
from hubkernels.toolchain import tools
from hubkernels.toolchain.conda import install_lock
from hubkernels.toolchain.cuda import TARGET, TARGET_FLAG, cuda_toolkit
from hubkernels.toolchain.headers import install_headers, libraries_of, system_library
from hubkernels.toolchain.host import HostCompiler, host_compiler
from hubkernels.toolchain.python import interpreter
from hubkernels.toolchain.store import installed
from hubkernels.toolchain.torch import stable_abi_headers

_WRAPPED = {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++", "ninja": "ninja"}
_BINUTILS = (
    *("ar", "as", "gcc-ar", "gcc-ranlib", "ld", "nm"),
    *("objcopy", "objdump", "ranlib", "readelf", "strip"),
)
# The scripts on the path are the same for every build. The session's own knows which Python to start.
_SCRIPT = (
    f'#!/bin/sh\nexec /bin/sh "${{{SESSION}:?this compiler works within hubkernels run}}/wrapper" %s "$@"\n'
)
# Torch and CMake put a compiler cache that they find before the wrappers, where it would not see our flags.
_NO_CACHE = '#!/bin/sh\ncase $1 in -*) echo "see --launcher of hubkernels" ;; *) exec "$@" ;; esac\n'
# Packages link -lcudart. A static one needs nothing of the CUDA that their torch came with.
_CUDART = "INPUT(-lcudart_static -ldl -lrt -lpthread)\n"
# CUDA 13 keeps Thrust and CUB there, where only nvcc looks. Packages also include them in .cpp files.
_CCCL = "include/cccl"
# With CUDA 13's default, a kernel template cannot be launched from another file than the one that has it.
_AS_CUDA_12 = "-static-global-template-stub=false"
# In a cross build, these tell scripts, Makefiles and CMake which machine they build for.
_UNAME = '#!/bin/sh\ncommand -p uname {flags} "$@" | command -p sed s/{own}/{machine}/g\n'
_CMAKE_TOOLCHAIN = "set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR {machine})\n"
# What a file with torch/extension.h takes, until we have seen its real peak.
_CPU_FILE_MEMORY = 3 * GIB // 2
CUDA_FILE_MEMORY = 3 * GIB


class Compilers:
    """Installs what `target` needs. For `portable`, `moved` and `per_python`, see `Recipe`."""

    def __init__(
        self,
        target: Target,
        settings: Settings,
        *,
        portable: bool,
        moved: dict[str, str],
        per_python: Sequence[Path] = (),
        progress: Progress,
    ) -> None:
        self.target = target
        host = host_compiler(target.machine, progress)
        programs = {name: str(host.program(name)) for name in ("gcc", "g++")}
        programs["ninja"] = str(Path(ninja.BIN_DIR) / "ninja")
        roots, libraries, codes, cuda_defaults = [], None, [], []
        if target.cuda:
            toolkit = cuda_toolkit(target.cuda, target.machine, progress)
            roots = [toolkit.root, install_lock(f"cuda-extras-{target.cuda}", progress)]
            programs["nvcc"], libraries = str(toolkit.nvcc), toolkit.libraries
            codes = [capability.compact for capability in load_matrix().toolkits[target.cuda].capabilities]
            cuda_defaults += [_AS_CUDA_12] if target.cuda.major >= 13 else []
            cuda_defaults += [TARGET_FLAG] if target.machine != X86_64 else []
        files = _SCRIPT, _NO_CACHE, _CUDART, _UNAME, _CMAKE_TOOLCHAIN
        pins = repr([host.root, roots, libraries, _WRAPPED, _BINUTILS, _CCCL, files])
        self.home = installed(
            "wrappers", pins, lambda new, _: _lay_out(new, host, roots, libraries), SILENT, local=True
        )

        given = [*settings.cxx_flags, *settings.cuda_flags, *settings.link_flags]
        for text in machine_notes(given, target.machine):
            progress.note(f"note: {text}")
        includes = list(map(str, settings.include))
        link_flags = for_machine(settings.link_flags, target.machine)
        stubbed = [*settings.system_libs, *libraries_of(settings.headers)]
        self._prefixes = [system_library(file, host) for file in stubbed]
        link_flags += [f"-L{prefix}/lib" for prefix in self._prefixes]
        for name in settings.headers:
            prefix, folders = install_headers(name, progress)
            self._prefixes.append(prefix)
            includes += map(str, folders)
        if target.cuda:  # Debian and conda have CUDA's headers where every compiler looks.
            includes.append(str(self.home / "include"))
        if target.bridged:
            link_flags += bridge.LINK_FLAGS
        self._recipe = Recipe(
            programs=programs,
            home=str(self.home),
            stubs=str(host.stubs),
            includes=includes,
            moved=moved,
            gencode=gencode_flags(target.archs),
            gencode_named=target.archs_named,
            known_codes=sorted(codes),
            portable=portable,
            launcher=launcher_command(settings.launcher, progress),
            identity=short_hash([programs, includes, portable]),
            memory=CUDA_FILE_MEMORY if target.cuda else _CPU_FILE_MEMORY,
            bridge=_bridge_flags(progress) if target.bridged else [],
            limited_api=_limited_api_flags(progress) if target.limited_api else [],
            per_python=list(map(str, per_python)),
            keep_going=settings.abi == "stable",
            cxx_flags=for_machine(settings.cxx_flags, target.machine),
            cuda_flags=for_machine(settings.cuda_flags, target.machine),
            cuda_defaults=cuda_defaults,
            link_flags=link_flags,
            machine=target.machine,
            is_cross=target.is_cross,
        )

    def start_session(
        self, session: Path, root: Path, supervisor: Supervisor, base: Mapping[str, str], pretend: str | None
    ) -> dict[str, str]:
        """Readies the empty folder `session`, and returns `base` with the variables that lead a build here.

        `pretend` says when torch shows the target's GPUs, not the machine's: "always", or within "setup".
        """
        guess, peaks = self._recipe.memory, supervisor.peaks
        jobs = supervisor.width([peaks.need(output, guess) for output in peaks.known] or [guess])
        recipe = replace(self._recipe, root=str(root), jobs=jobs)
        if recipe.portable:  # Checks put `__FILE__` into the binary, and a path often has the user's name.
            folders = {
                cache_dir(): "hubkernels",
                (cache_dir() / "toolchains").resolve(): "hubkernels/toolchains",
            }
            folders |= {Path(folder): Path(folder).name for folder in recipe.includes} | {root: "."}
            recipe = replace(recipe, file_names={str(folder): name for folder, name in folders.items()})
        (session / RECIPE).write_text(json.dumps(asdict(recipe)))
        (session / "wrapper").write_bytes(python_script(wrapper.__name__))

        variables = {**ccache_defaults(), **base, SESSION: str(session)}
        variables["PATH"] = f"{self.home / 'bin'}{os.pathsep}{base.get('PATH', os.defpath)}"
        # These are bare names, since some tools split them at spaces and others do not.
        variables.update(CC="gcc", CXX="g++", AR="ar", LDSHARED="gcc -shared", LDCXXSHARED="g++ -shared")
        variables.update(MAX_JOBS=str(jobs), CMAKE_BUILD_PARALLEL_LEVEL=str(jobs))
        prefixes = [*map(str, self._prefixes), base.get("CMAKE_PREFIX_PATH")]
        variables["CMAKE_PREFIX_PATH"] = os.pathsep.join(filter(None, prefixes))
        if self.target.cuda:
            variables |= self._cuda_variables()
        if self.target.is_cross:
            variables["CMAKE_TOOLCHAIN_FILE"] = str(self.home / "cross.cmake")
        # Every Python of the build then starts with the sitecustomize.py there.
        path = [str(DATA / "wheel" / "startup"), variables.get("PYTHONPATH")]
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, path))
        if pretend:
            self._pretend(variables, pretend)
        return variables

    def _cuda_variables(self) -> dict[str, str]:
        # Torch refuses the "f" of "10.0f". The wrapper puts it back.
        for_torch = [replace(arch, suffix=arch.suffix.strip("f")) for arch in self.target.archs]
        return {
            **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), str(self.home)),
            "CUDACXX": str(self.home / "bin" / "nvcc"),
            "PYTORCH_NVCC": "nvcc",
            "TORCH_CUDA_ARCH_LIST": ";".join(map(str, for_torch)),
            "CUDAARCHS": ";".join(arch.code for arch in self.target.archs),
        }

    def _pretend(self, variables: dict[str, str], when: str) -> None:
        cuda = str(self.target.cuda) if self.target.cuda else None
        gpus = sorted({arch.capability for arch in self.target.archs})
        machine = self.target.machine if self.target.is_cross else None
        shown = {"when": when, "cuda": cuda, "gpus": gpus, "machine": machine}
        variables["HUBKERNELS_PRETEND"] = json.dumps(shown)
        if cuda:
            variables.setdefault("FORCE_CUDA", "1")


def report_changes(session: Path, progress: Progress) -> None:
    """Tells the user what the wrappers have changed in a package's commands, each thing once."""
    if (session / NOTES).exists():
        for line in dict.fromkeys((session / NOTES).read_text("utf-8", errors="replace").splitlines()):
            progress.note(f"note: {line}")


def _bridge_flags(progress: Progress) -> list[str]:
    """They come before a package's own, so that its includes of torch find the bridge."""
    folders = [tools.bridge_headers().install(progress), stable_abi_headers(progress)]
    return [*bridge.COMPILE_FLAGS, *(f"-I{folder}" for folder in folders)]


def _limited_api_flags(progress: Progress) -> list[str]:
    """The oldest Python's own headers, since some macros of later ones break the promise of that API."""
    oldest = min(load_matrix().pythons)
    headers = interpreter(oldest, progress).include
    return [f"-DPy_LIMITED_API=0x03{oldest.minor:02X}0000", f"-I{headers}"]


def _lay_out(home: Path, host: HostCompiler, cuda_roots: Sequence[Path], cuda_libraries: Path | None) -> None:
    scripts = {name: _SCRIPT % tool for name, tool in _WRAPPED.items()}
    scripts.update(ccache=_NO_CACHE, sccache=_NO_CACHE)
    if cuda_roots:
        scripts["nvcc"] = _SCRIPT % "nvcc"
    if host.machine != own_machine():
        for name, flags in (("uname", ""), ("arch", "-m")):
            scripts[name] = _UNAME.format(flags=flags, own=own_machine(), machine=host.machine)
        (home / "cross.cmake").write_text(_CMAKE_TOOLCHAIN.format(machine=host.machine))
    (home / "bin").mkdir()
    for name, script in scripts.items():
        (home / "bin" / name).write_text(script)
        (home / "bin" / name).chmod(0o755)
    for name in _BINUTILS:
        (home / "bin" / name).symlink_to(host.program(name))

    if cuda_libraries:  # These are for the target's machine, so they come before those of `cuda_roots`.
        _link_into(home / "lib64", [*cuda_libraries.glob("*.a"), *cuda_libraries.glob("stubs/*.so")])
    # conda spreads a toolkit over several folders. Packages expect the layout of NVIDIA's installer.
    for root in cuda_roots:
        _link_into(home / "bin", root.glob("bin/*"))
        _link_into(home / "include", root.glob(f"{TARGET}/include/*"))
        _link_into(home / "include", root.glob(f"{TARGET}/{_CCCL}/*"))
        _link_into(home / "lib64", root.glob(f"{TARGET}/lib/*.a"))
        _link_into(home / "lib64", root.glob(f"{TARGET}/lib/stubs/*.so"))
        _link_into(home, [root / "nvvm"])
    if cuda_roots:
        (home / "lib64" / "libcudart.so").write_text(_CUDART)
        (home / "lib64" / "stubs").symlink_to(".")
        (home / "lib").symlink_to("lib64")


def _link_into(folder: Path, files: Iterable[Path]) -> None:
    """What is there already stays, such as our wrapper for nvcc."""
    folder.mkdir(exist_ok=True)
    for file in files:
        if file.exists() and not (folder / file.name).exists():
            (folder / file.name).symlink_to(file)
