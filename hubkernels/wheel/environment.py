"""An isolated Python for a package's build, with the target's torch and a NumPy that fits it."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from hubkernels.errors import ProjectError
from hubkernels.progress import Progress
from hubkernels.redaction import without_secrets
from hubkernels.sources.target_python import marker_holds
from hubkernels.targets.extension import Target
from hubkernels.targets.machine import this_machine
from hubkernels.targets.processors import own_machine
from hubkernels.toolchain.importable_torch import downloaded_torch, linked_torch
from hubkernels.toolchain.python import Interpreter, interpreter
from hubkernels.toolchain.store import installed
from hubkernels.toolchain.torch import torch_headers
from hubkernels.toolchain.wheels import INDEX_REMEDY, run_pip

# What a setup.py takes for granted. Every torch that we know takes NumPy 2, and what is compiled against
# that runs with NumPy 1 too. Later setuptools lack pkg_resources. A package that asks for others gets them.
_BASICS = ("numpy>=2", "packaging", "pip", "psutil", "setuptools>=77,<81", "wheel")
# These would mix the user's Python into ours. With the last, every build would compile torch's files anew.
_FOREIGN = ("PYTHONHOME", "PYTHONPATH", "PYTHONSAFEPATH", "CONDA_PREFIX", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Base:
    """The parts in the cache that all builds for a target share."""

    python: Interpreter
    torch: Path
    basics: Path
    headers: tuple[Path, ...]  # Those that its torch lacks.


def install_base(target: Target, progress: Progress) -> Base:
    here, python = this_machine(), interpreter(target.python, progress)
    if (here.torch_version, here.python_version) == (target.torch, target.python):
        torch = linked_torch(Progress())
    else:
        torch = downloaded_torch(target.torch, target.python, progress)
    (record,) = distributions(path=[str(torch)])
    wanted = [*_BASICS, *(line for line in record.requires or () if "extra ==" not in line)]

    def fill(folder: Path, downloads: Path) -> None:
        progress.activity(f"Installing NumPy and setuptools for Python {target.python}")
        _pip(python.executable, ["--target", str(folder), "--", *wanted], "what torch needs")

    basics = installed(f"packages-python-{target.python}", repr([wanted, own_machine()]), fill, progress)
    return Base(python, torch, basics, headers_lacking_in(torch, target, progress))


def headers_lacking_in(site: Path, target: Target, progress: Progress) -> tuple[Path, ...]:
    """A CPU build of torch lacks some that ATen's CUDA code includes. The bridge needs none of them."""
    if target.bridged or not target.cuda or (site / "torch" / "lib" / "libtorch_cuda.so").exists():
        return ()
    return (torch_headers(target.torch, progress=progress),)


@dataclass(frozen=True)
class Environment:
    """A virtual environment on top of a base, which it never changes."""

    root: Path
    base: Base

    @property
    def python(self) -> Path:
        return self.root / "bin" / "python"

    @property
    def _site(self) -> Path:
        return self.root / "lib" / f"python{self.base.python.version}" / "site-packages"

    def create(self) -> None:
        command = [str(self.base.python.executable), "-Im", "venv", "--without-pip", str(self.root)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"Python {self.base.python.version} does not run: {done.stderr.strip()}")
        shared = (f"site.addsitedir({str(folder)!a})" for folder in (self.base.torch, self.base.basics))
        (self._site / "hubkernels.pth").write_text(f"import site; {'; '.join(shared)}\n")
        for name in ("pip", "pip3"):
            (self.root / "bin" / name).write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
            (self.root / "bin" / name).chmod(0o755)

    def variables(self, base: Mapping[str, str]) -> dict[str, str]:
        path = f"{self.python.parent}{os.pathsep}{base.get('PATH', os.defpath)}"
        kept = {name: value for name, value in base.items() if name not in _FOREIGN}
        return {**with_torch_for_cmake(kept, self.base.torch), "PATH": path, "VIRTUAL_ENV": str(self.root)}

    def install(self, requirements: Iterable[str], progress: Progress) -> None:
        """What is missing of them. Torch stays the target's."""
        folders = [str(folder) for folder in (self.base.basics, self.base.torch, self._site)]
        have = {canonicalize_name(found.name): found.version for found in distributions(path=folders)}
        torch = have[canonicalize_name("torch")]
        missing = []
        for wanted in self._that_apply(requirements):
            name = canonicalize_name(wanted.name)
            fits = name in have and wanted.specifier.contains(have[name], prereleases=True)
            if name == "torch" and not fits:
                raise ProjectError(
                    f"The package builds with {wanted}, and the target has torch {torch}.",
                    "Choose a torch that it takes with `--torch`.",
                )
            if name != "torch" and (not fits or wanted.url or wanted.extras):
                missing.append(str(wanted))
        if missing:
            progress.note(without_secrets(f"Installing the build's requirements: {', '.join(missing)}"))
            progress.activity("Installing the build's requirements")
            constraints = self.root / "constraints.txt"
            constraints.write_text(f"torch=={torch}\n")
            _pip(self.python, ["-c", str(constraints), "--", *missing], "the build's requirements")

    def _that_apply(self, requirements: Iterable[str]) -> list[Requirement]:
        try:
            parsed = [Requirement(text) for text in sorted(requirements)]
        except InvalidRequirement as error:
            raise ProjectError(f"A build requirement cannot be read: {error}", "Correct it.") from None
        return [each for each in parsed if marker_holds(each.marker, self.base.python.version, own_machine())]


def with_torch_for_cmake(variables: Mapping[str, str], site: Path) -> dict[str, str]:
    """Lets find_package(Torch) find the torch in `site`. Backends search only their own environment."""
    prefixes = [str(site / "torch"), variables.get("CMAKE_PREFIX_PATH")]
    return {**variables, "CMAKE_PREFIX_PATH": os.pathsep.join(filter(None, prefixes))}


def _pip(python: Path, arguments: Sequence[str], what: str) -> None:
    install = ["--python", str(python), "install", "--no-compile", "--no-user", "--no-warn-conflicts"]
    run_pip([*install, *arguments], f"Cannot install {what}", INDEX_REMEDY)
