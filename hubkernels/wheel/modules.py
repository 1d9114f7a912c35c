"""Readies the compiled modules of an unpacked wheel for every Python, and for an import before torch's."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from string import Template

from hubkernels.binaries.wheel import WheelFacts
from hubkernels.compile.jobs import Job
from hubkernels.interface.imports import top_level_names
from hubkernels.interface.syntax import parse
from hubkernels.paths import DATA

_TEMPLATE = DATA / "wheel" / "after_torch.py.in"
_FOR_ONE_PYTHON = re.compile(r"\.cpython-3\d+-[\w-]+\.so$")
_SPELLS_SUFFIX = re.compile(rb"""EXT_SUFFIX|\.cpython[-*]|EXTENSION_SUFFIXES\[0\]""")
_LOADS_BY_PATH = re.compile(rb"load_library\s*\(|CDLL\s*\(|LoadLibrary\s*\(")
_ASKS_FOR_PATH = re.compile(rb"\.origin\b|\.get_filename\b|\bfind_module\b")


def tie_to_one_python(
    wheel: WheelFacts, folder: Path, jobs: Sequence[Job], headers: Collection[str]
) -> str | None:
    """Why a build on the limited API still serves one Python. `headers` are all that its compilers read.

    A binary's symbols cannot tell, since macros of the full API read Python's structures without any.
    """
    if any(name.endswith("/cpython/object.h") for name in headers):
        return "a file switches Python's limited API off"
    compiled = {job.request.output for job in jobs if not job.request.links}
    ours = set()
    for job in jobs:
        if job.request.links and all(name in compiled for name in job.request.objects if name.endswith(".o")):
            ours.add(Path(job.request.output).name)
    for path, library in wheel.libraries.items():
        if library.uses_python and PurePosixPath(path).name not in ours:
            return f"{path} was not compiled from C or C++ by this build"
    for name in filter(_FOR_ONE_PYTHON.search, wheel.needed):
        return f"one module links to another by the name {name}"
    if file := _first_with(_SPELLS_SUFFIX, folder):
        return f"{file} spells out the file name of a compiled module"
    return None


def name_modules(wheel: WheelFacts, folder: Path, suffix: str) -> WheelFacts:
    """Gives `suffix` to each module that is named for the Python and the machine that ran the build."""
    renamed = {}
    for path, library in wheel.libraries.items():
        name = _FOR_ONE_PYTHON.sub(suffix, path)
        (folder / path).rename(folder / name)
        renamed[name] = library
    return replace(wheel, libraries=renamed)


def import_torch_first(wheel: WheelFacts, folder: Path) -> None:
    """The loader finds torch's libraries only once torch has loaded them.

    Python prefers a package to a compiled module of the same name, so such a package can import torch first.
    The binary keeps its place, for code that looks for the file.
    """
    if _first_with(_LOADS_BY_PATH, folder) and _first_with(_ASKS_FOR_PATH, folder):
        return  # Such code asks Python where the binary is, and must hear that.
    template = Template(_TEMPLATE.read_text())
    for path, library in wheel.libraries.items():
        binary = folder / path
        name, dot, suffix = binary.name.partition(".")
        package = binary.with_name(name)
        if not library.links_torch or f"PyInit_{name}" not in library.exports or package.is_file():
            continue
        inits = [parent / "__init__.py" for parent in package.parents if parent.is_relative_to(folder)]
        if (
            name != "__init__"
            and not (package / "__init__.py").exists()
            and not any(map(_starts_torch, inits))
        ):
            package.mkdir(exist_ok=True)
            (package / "__init__.py").write_text(template.substitute(suffix=dot + suffix))


def is_torch_importer(content: bytes) -> bool:
    """Whether it is a file that `import_torch_first` has written."""
    return content.startswith(_TEMPLATE.read_bytes().partition(b"\n")[0])


def _starts_torch(init: Path) -> bool:
    """Whether the first statement after any docstring and plain imports of other packages imports torch."""
    for statement in parse(init.read_bytes()).body if init.is_file() else ():
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            continue
        packages = top_level_names(statement)
        if not packages or not set(packages).isdisjoint(init.parts):
            break
        if "torch" in packages:
            return True
    return False


def _first_with(pattern: re.Pattern[bytes], folder: Path) -> Path | None:
    files = (file for file in sorted(folder.rglob("*.py")) if pattern.search(file.read_bytes()))
    return next((file.relative_to(folder) for file in files), None)
