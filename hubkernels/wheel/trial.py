"""Imports a new wheel in a clean environment, and asks its Python which CUDA and torch it refuses."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

from hubkernels.audit.report import Finding
from hubkernels.binaries.wheel import WheelFacts
from hubkernels.errors import CompileError
from hubkernels.paths import DATA
from hubkernels.progress import Progress
from hubkernels.sources.torch_requirement import admits, required_torch
from hubkernels.targets.extension import Target
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.toolchain.cuda import cuda_toolkit
from hubkernels.wheel.abi import OLDEST_TORCH, Obstacle
from hubkernels.wheel.environment import Base, Environment

NO_LIBRARIES = ("test", "tests", "docs", "examples", "benchmarks")  # Packages that many pack by mistake.
# The trial has no GPU, none of the package's requirements, and perhaps a torch for CPUs.
_FOR_WANT_OF_A_MACHINE = re.compile(
    r"cannot open shared object|ModuleNotFoundError|SIGALRM|(?i:\b(cuda|gpus?|nvidia|driver)\b)|cuda[A-Z]"
)
_READS_VERSION = re.compile(r"torch\.(__version__|version\b)")
# Also under another name for torch, as in `th.__version__` and `from torch import version`.
_MAY_READ_VERSION = re.compile(r"\.__version__|\bversion\.cuda|from torch\b.*version")
_NO_MODULE = "does not define module export function"

Module = tuple[str, str | None]  # A name to import, and for a binary alone its file.


@dataclass(frozen=True)
class Failure:
    place: str  # The last line of the wheel's own Python on the way to it.
    message: str = field(compare=False)
    is_refusal: bool

    def __str__(self) -> str:
        first_line = self.message.strip().partition("\n")[0][:300]
        return f"{self.place}: {first_line}" if self.place else first_line


@dataclass(frozen=True)
class Trial:
    findings: list[Finding] = field(default_factory=list)  # They join those of the audit, which say more.
    # The versions under which the wheel's Python stops its own import, each with where it does.
    cuda: dict[Version, Failure] = field(default_factory=dict)
    torch: dict[Version, Failure] = field(default_factory=dict)


def _torches() -> list[Version]:
    """The last stands for the releases that are yet to come."""
    releases = [each for each in load_matrix().torch if each >= OLDEST_TORCH]
    return [*releases, releases[-1]._replace(minor=releases[-1].minor + 1)]


def try_import(wheel: WheelFacts, folder: Path, target: Target, base: Base, progress: Progress) -> Trial:
    """Raises if a binary does not load. `folder` is the unpacked wheel. A cross build is only read."""
    trial = Trial() if target.is_cross else _imported(wheel, folder, target, base, progress)
    required = required_torch(wheel.requirements, target.python, target.machine)
    for each in _torches() if target.bridged else ():
        if not admits(required, each):  # setup.py may pin the torch that it saw.
            trial.torch.setdefault(each, Failure("METADATA", f"Requires-Dist: torch{required}", True))
    return trial


def module_that_reads_versions(folder: Path) -> str | None:
    """Without one, the wheel's Python has no way to refuse a torch or a CUDA."""
    modules = (name for name, text in python_modules(folder) if _MAY_READ_VERSION.search(text))
    return next((name for name in modules if name.partition(".")[0] not in NO_LIBRARIES), None)


def _imported(wheel: WheelFacts, folder: Path, target: Target, base: Base, progress: Progress) -> Trial:
    progress.activity("Importing the wheel")
    binaries = {path: module_name(path, wheel) for path in wheel.libraries}
    modules: list[Module] = [(name, None) for name in _entrances(folder, list(binaries.values()))]
    uses_torch = wheel.links_torch or any(b"torch" in file.read_bytes() for file in folder.rglob("*.py"))

    with importer(folder, target, base, uses_torch) as attempt:
        usual, others, trial = attempt(modules, target.cuda, None), set(), Trial()
        for path, name in binaries.items():
            failures = attempt([(name, path)], target.cuda, None)
            # A module may count on what its package loads before it.
            if failures and (not name or attempt([(name, None)], target.cuda, None)):
                others |= failures
                trial.findings.extend(_faults(path, failures))
        for failure in usual:
            if _NO_MODULE in failure.message:
                raise CompileError(
                    f"The package imports a binary that is no Python module. {failure}",
                    "Load a binary that only registers operators with `torch.ops.load_library`.",
                )
        if target.bridged and uses_torch:
            cudas = sorted(load_matrix().toolkits) if target.cuda else []
            trial.cuda.update(_refused(cudas, usual, lambda cuda: attempt(modules, cuda, None)))
            trial.torch.update(_refused(_torches(), usual, lambda each: attempt(modules, target.cuda, each)))
    for failure in (usual or others).difference(trial.cuda.values(), trial.torch.values()):
        progress.note(f"warning: with no GPU and mocks for its requirements, the import ends at {failure}")
    return trial


def _entrances(folder: Path, binaries: Sequence[str]) -> list[str]:
    """The packages, and each module that both names a binary and looks at torch's versions."""
    names = {init.parent.name for init in folder.glob("*/__init__.py")}
    names.update(name.rpartition(".")[0] for name in binaries if "." in name)
    compiled = {name.rpartition(".")[2] for name in binaries if name}
    for module, text in python_modules(folder):
        if _READS_VERSION.search(text) and not compiled.isdisjoint(re.findall(r"\w+", text)):
            names.add(module)
    return sorted(name for name in names if name.partition(".")[0] not in NO_LIBRARIES)


def python_modules(folder: Path) -> Iterator[tuple[str, str]]:
    """The name and the text of each Python file that can be imported from the folder."""
    for file in sorted(folder.rglob("*.py")):
        parts = file.relative_to(folder).with_suffix("").parts
        if all(map(str.isidentifier, parts)) and parts[-1] not in ("__main__", "setup"):
            yield ".".join(parts).removesuffix(".__init__"), file.read_text("latin-1")


def module_name(path: str, wheel: WheelFacts) -> str:
    """Empty for a library that is no module."""
    *packages, file = PurePosixPath(re.sub(r"^[^/]+\.data/\w+lib/", "", path)).parts
    name = file.partition(".")[0]
    return ".".join([*packages, name]) if f"PyInit_{name}" in wheel.libraries[path].exports else ""


def _faults(path: str, failures: set[Failure]) -> Iterator[Finding]:
    """Raises for a failure that a narrower build may not have. Those for want of a machine are no fault."""
    for failure in failures:
        if "undefined symbol" in failure.message:
            yield Finding("undefined-symbols", path, f"does not load: {failure}")
        elif not failure.place and not _FOR_WANT_OF_A_MACHINE.search(failure.message):
            cause = f"{path} does not load: {failure}"
            raise Obstacle({"limited API", "bridge"}, cause, cause, "Correct that and build again.")


def _refused(
    versions: Sequence[Version], usual: set[Failure], failures_under: Callable[[Version], set[Failure]]
) -> dict[Version, Failure]:
    """`usual` are the failures under the build's own versions. Most packages need only the two ends tried."""
    outcomes = {version: failures_under(version) for version in (*versions[:1], *versions[-1:])}
    if all(failures == usual for failures in outcomes.values()):
        return {}
    outcomes = {version: outcomes.get(version) or failures_under(version) for version in versions}
    # If the import fails under every version, its usual failure has another cause.
    excused = usual if all(outcomes.values()) else set()
    return {
        version: failure
        for version, failures in outcomes.items()
        for failure in failures - excused
        if failure.is_refusal
    }


@dataclass(frozen=True)
class Importer:
    process: "Popen[bytes]"  # It runs data/wheel/trial.py.
    log: Path

    def __call__(
        self, modules: Sequence[Module], cuda: Version | None, torch: Version | None, describe: str = ""
    ) -> set[Failure]:
        """Imports the modules in a new process, while torch shows that CUDA and any other release.

        The folder `describe` gets type stubs of the binaries among them, and their operators.json.
        """
        assert self.process.stdin and self.process.stdout
        request = {"modules": modules, "cuda": cuda and str(cuda), "torch": torch and str(torch)}
        if describe and (stubgen := find_spec("pybind11_stubgen")):
            request |= {"describe": describe, "stubgen": stubgen.origin}
        self.process.stdin.write(f"{json.dumps(request)}\n".encode())
        if not (answer := self.process.stdout.readline()):
            raise OSError(f"The trial import could not start: {self.log.read_text()[-400:]}")
        return {Failure(**each) for each in json.loads(answer)}


@contextmanager
def importer(folder: Path, target: Target, base: Base, uses_torch: bool) -> Iterator[Importer]:
    with TemporaryDirectory(prefix="hubkernels-") as temporary:
        site = shutil.copytree(folder, Path(temporary, "site"))  # An import may write beside its files.
        for data in site.glob("*.data/*lib"):
            shutil.copytree(data, site, dirs_exist_ok=True)
        environment = Environment(Path(temporary, "python"), base)
        environment.create()
        stubs = cuda_toolkit(target.cuda).libraries.glob("stubs/*.so") if target.cuda else []
        script = [DATA / "wheel" / "trial.py", site, "torch" if uses_torch else "", *sorted(stubs)]
        # The package's code gets none of the user's variables, so no token, and sees no GPU.
        variables = {"PATH": os.defpath, "HOME": temporary, "TMPDIR": temporary, "CUDA_VISIBLE_DEVICES": ""}
        variables["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
        log = Path(temporary, "log")
        with log.open("w") as errors:
            command = [environment.python, "-I", *script]
            process = Popen(command, 0, stdin=PIPE, stdout=PIPE, stderr=errors, cwd=temporary, env=variables)
        with process:
            yield Importer(process, log)
