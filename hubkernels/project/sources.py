"""The files that go into a build, and what each source needs from outside the project.

A source that needs no torch header is compiled once for all torch releases, and one that needs nothing of
CUDA once for all toolkits. Conditionals are not evaluated and an unknown header counts as torch's, so a
mistake here costs time and never gives a wrong object.
"""

import hashlib
import json
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hubkernels.errors import UsageError
from hubkernels.progress import Progress
from hubkernels.project.ignored import Ignored, ignored_files, outside_link
from hubkernels.project.project import Project, unreadable

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include\b[ \t]*(?:[<"]([^>"\n]+)[>"]|(\w+))', re.MULTILINE)
_DEFINE = re.compile(r'^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+[<"]([^>"\n]+)[>"]', re.MULTILINE)
_SYSTEM_HEADER = re.compile(
    r"[a-z_]+|(sys|bits|linux|asm)/.*|(\w*intrin|arm_\w+|std[a-z]+|assert|complex|cpuid|ctype|dlfcn|errno|fcntl"
    r"|fenv|float|inttypes|limits|malloc|math|omp|pthread|sched|signal|string|time|unistd)\.h"
)
_CUDA_HEADER = re.compile(
    r"(cu|nv|thrust/|hip|cooperative_groups|device_|driver_|vector_|math_constants|library_types|mma\.h).*"
)
_CUDA_EXTRAS_HEADER = re.compile(r"(cufft|nvtx3/|cuda_profiler_api|cudaProfiler|cudalibxt).*")
_MACROS = {
    "backend": re.compile(r"\b(USE_CUDA|CUDA_KERNEL|CPU_KERNEL)\b"),
    "name": re.compile(r"\b(TORCH|TVM_FFI)_EXTENSION_NAME\b"),
    "torch": re.compile(r"\bTORCH_TARGET_VERSION\b"),
}
# Flags that bring in headers, or the kernel's id, where no scan of the source would see them.
_HIDDEN_INPUT = re.compile(r"^-+(pre-)?include|^-I|^-isystem|^-imacros|_EXTENSION_NAME")
_EVERYTHING = frozenset({"torch", "cuda", "backend", "name"})


class Reach(NamedTuple):
    """What compiling one file can touch."""

    files: frozenset[str]
    # Of "torch" (the framework's headers), "cuda" and "cuda-extras" (the toolkit's), "backend" (its macros)
    # and "name" (the kernel's id).
    needs: frozenset[str]


class SourceTree:
    """Reads each file once, so that a build sees one state of a project that is being edited."""

    def __init__(self, project: Project) -> None:
        self.project = project
        # Cached here and not by a decorator, which would keep every tree alive.
        self.read = cache(project.read)
        self.reach, self._hash = cache(self._reach), cache(self._hash_file)
        self._scan, self._find = cache(self._scan_file), cache(self._find_header)

    def text(self, name: str) -> str:
        return self.read(name).decode("utf-8-sig", "surrogateescape")

    def content_hash(self, names: Iterable[str]) -> str:
        hashes = [(name, self._hash(name)) for name in sorted(names)]
        return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:16]

    def _hash_file(self, name: str) -> str:
        return hashlib.sha256(self.read(name)).hexdigest()

    def _reach(self, name: str, include: tuple[str, ...], flags: tuple[str, ...] = ()) -> Reach:
        # A header can define the macro that an earlier one includes, so go on until no file is new.
        known, reach = frozenset[str](), Reach(frozenset({name}), frozenset())
        while reach.files != known:
            known = reach.files
            reach = self._follow_includes(known, include)
        if any(_HIDDEN_INPUT.search(flag) for flag in flags):
            return Reach(reach.files, reach.needs | _EVERYTHING)
        return reach

    def _follow_includes(self, known: frozenset[str], include: tuple[str, ...]) -> Reach:
        """These files and those that they include directly."""
        defined = defaultdict(list)  # Of macros that stand for a file's name.
        for file in known:
            for macro, header in self._scan(file, _DEFINE):
                defined[macro].append(header)

        files, needs = set(known), set[str]()
        for file in known:
            needs.update(need for need, pattern in _MACROS.items() if self._scan(file, pattern))
            headers = []
            for header, macro in self._scan(file, _INCLUDE):
                headers += [header] if header else defined[macro]
                if macro and not defined[macro]:  # It could stand for any header.
                    needs |= _EVERYTHING
            for header in headers:
                found = self._find(header, (posixpath.dirname(file), *include))
                files.update(found)
                if not found and _CUDA_EXTRAS_HEADER.fullmatch(header):
                    needs.add("cuda-extras")
                if _CUDA_HEADER.fullmatch(header):
                    needs.add("cuda")
                elif not found and not _SYSTEM_HEADER.fullmatch(header):
                    needs |= _EVERYTHING - {"name"}
        return Reach(frozenset(files), frozenset(needs))

    @cached_property
    def native_files(self) -> list[str]:
        """The C++ and CUDA files that build.toml names, and the project's headers that they include."""
        sources, include = [], []
        for table in self.project.manifest.compiled_tables().values():
            sources += table.src
            include += table.include
        folders = tuple(dict.fromkeys([*include, "csrc"]))
        files: set[str] = set()
        for name in sources:
            files |= self.reach(posixpath.normpath(name), folders).files
        return sorted(files)

    @cached_property
    def package_files(self) -> dict[str, str]:
        """The Python package's files, from their path in a variant to their path in the project."""
        package, root = self.project.package, self.project.root
        paths = sorted(set(self._with_pyext) - set(self.ignored_package_files))
        return {path.relative_to(package).as_posix(): path.relative_to(root).as_posix() for path in paths}

    @cached_property
    def ignored(self) -> Ignored:
        """Raises UsageError if git cannot tell."""
        return ignored_files(self.project.root)

    @cached_property
    def ignored_package_files(self) -> list[Path]:
        """The variants go without these, which git ignores."""
        try:
            found = [path for path in self._with_pyext if path in self.ignored]
        except UsageError:  # Building needs no git. `publish` asks again, and does not go on without it.
            return []
        # A package that needs some of them can still be built and used here, but not published.
        return [] if found and any(path in self.ignored for path in self._needed_files()) else found

    def check_publishable(self, progress: Progress) -> None:
        """Raises if the build needs a file that git ignores, and names those that it can do without."""
        if self.ignored.paths and not self.project.manifest.foreign_framework:
            self.ignored.refuse(self._needed_files())
            self.ignored.left_out(self.ignored_package_files, progress)

    def _needed_files(self) -> set[Path]:
        """What the compilers read, and the modules that are imported by those which git does not ignore."""
        from hubkernels.interface.imports import needed_files  # Most builds are spared its imports.

        root = self.project.root
        imported = {self.project.package / "__init__.py"}
        for path in self._with_pyext:
            if path.suffix == ".py" and path not in self.ignored:
                imported.update(needed_files(path, self.read(path.relative_to(root).as_posix())))
        compiled = {root / name for name in ("build.toml", *self.native_files)}
        return compiled | imported.intersection(self._with_pyext)

    @property
    def files_left_out(self) -> list[str]:
        """Those in the Python package that `pyext` keeps out of the variants, and that no compiler reads."""
        paths = sorted(set(self._package_paths) - set(self._with_pyext))
        names = [path.relative_to(self.project.root).as_posix() for path in paths]
        return [name for name in names if name not in self.native_files and not name.endswith((".pyc", "~"))]

    @cached_property
    def _with_pyext(self) -> list[Path]:
        endings = tuple(f".{ext}" for ext in self.project.manifest.pyext)
        return [path for path in self._package_paths if path.name.endswith(endings)]

    @cached_property
    def _package_paths(self) -> list[Path]:
        if self.project.manifest.foreign_framework:
            return []
        try:
            return sorted(self._walk(self.project.package, frozenset()))
        except OSError as error:
            raise unreadable(error) from None

    @cached_property
    def fingerprint(self) -> str:
        """Equal for the same source in any folder, whichever variants are built from it."""
        manifest = self.project.manifest.model_dump_json(exclude_defaults=True, exclude={"general": {"hub"}})
        names = [*self.native_files, *self.package_files.values()]
        files = {name: self._hash(name) for name in names}
        return hashlib.sha256(
            json.dumps([manifest, files, *self.project.settings.link_flags]).encode()
        ).hexdigest()

    def _walk(self, folder: Path, above: frozenset[Path]) -> Iterator[Path]:
        """Follows links, except those that lead back to a folder `above`."""
        for path in folder.iterdir():
            if path.name.startswith(".") or path.name == "__pycache__":
                continue
            if path.is_symlink() and not self.project.holds(path):
                raise outside_link(path)
            if not path.is_dir():
                yield path
            elif path.resolve() not in above:
                yield from self._walk(path, above | {path.resolve()})

    def _scan_file(self, name: str, pattern: re.Pattern[str]) -> list[Any]:
        return pattern.findall(self.text(name))

    def _find_header(self, header: str, folders: tuple[str, ...]) -> list[str]:
        found = []
        for name in {posixpath.normpath(posixpath.join(folder, header)) for folder in folders}:
            exists = os.path.isfile(self.project.root / name)  # noqa: PTH113 (never raises)
            if exists and self.project.holds_name(name):
                found.append(name)
        return found


def source_files(project: Project) -> dict[str, bytes]:
    """All that a build reads, by path in the project, and nothing else that lies there."""
    tree = SourceTree(project)
    names = ["build.toml", *tree.native_files, *tree.package_files.values()]
    files = {name: tree.read(name) for name in names}
    # Of the settings, only these decide whether the code builds. The others are about the author's machine.
    lines = []
    if project.settings.abi == "aten":  # In place of "stable", the default also serves an older torch.
        lines.append('abi = "aten"')
    if project.settings.link_flags:
        lines.append(f"link-flags = {json.dumps(project.settings.link_flags, ensure_ascii=False)}")
    if lines:
        files["pyproject.toml"] = "\n".join(["[tool.hubkernels]", *lines, ""]).encode()
    return files
