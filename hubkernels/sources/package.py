"""What `wheel` is given to build: a package's folder, or source files."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hubkernels.errors import CompileError, UsageError
from hubkernels.git import checkout_of, git
from hubkernels.options import StrPath, as_list
from hubkernels.paths import cache_dir
from hubkernels.project.ignored import NOTHING_IGNORED, Ignored, ignored_files
from hubkernels.release.digest import hash_file
from hubkernels.sources.source_files import HEADER_SUFFIXES, SOURCE_SUFFIXES, SourceFiles, open_files

DESCRIPTIONS = ("setup.py", "pyproject.toml")
_CXX = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES, ".c")
# What an earlier build left. A stale binary from there could stand in for one that no longer compiles.
LEFTOVER = re.compile(
    r"(.*/)?(\.git|__pycache__|node_modules|\.eggs|_skbuild|[^/]*\.(egg-info|whl|o|(cpython-[^/]*|abi3)\.so))"
    r"|build/(lib|(lib|temp|bdist|scripts)[.-][^/]*)"
)
# What setup.py, setup.cfg or pyproject.toml says if its build compiles something.
_COMPILES = re.compile(
    r"Extension\s*\(|ext[_-]modules\W*[=:](?!\s*(\[\s*\]|None))|\.ext-modules\]|cythonize|cffi_modules"
    r"|rust_extensions|skbuild|scikit.build|mesonpy|maturin|py.build.cmake|tool\.poetry\.build"
)
# CMake accepts a CUDA build of torch only beside a toolkit, even for code that runs on the CPU.
_WANTS_TOOLKIT = re.compile(rb"cuda|find_package\s*\(\s*torch", re.IGNORECASE)
BUILD_TOOL_FILE = re.compile(r"CMakeLists\.txt|Makefile|meson\.build|.*\.(cmake|mk)")
_BUILD_SCRIPT = re.compile(rf"setup\.py|.*\.sh|{BUILD_TOOL_FILE.pattern}")
_VERSION_FROM_TAG = re.compile(r"setuptools.scm|scm_version|versioneer|hatch.vcs|git.{1,4}describe")
_LOOKS_UPWARDS = re.compile(r"""\.\.[/"']|\.parent\.parent|\.parents\[|dirname\([\w.]*dirname\(|pardir""")


@dataclass(frozen=True)
class PackageFolder:
    path: Path
    top: Path | None = None  # Of the clone or archive that we made for it.
    fetched_as: str = ""  # What the user named, if that is no folder of theirs.
    ignored: Ignored = NOTHING_IGNORED  # What a build must go without.
    needs_cuda = False  # Many have a CPU path, which only their setup.py knows of.

    @property
    def name(self) -> str:
        return self.fetched_as or self.path.name

    @property
    def home(self) -> Path:
        """The same in every build, though a fetched source lies in a new folder each time."""
        return Path(self.fetched_as) if self.fetched_as else self.path

    @cached_property
    def files(self) -> list[str]:
        return sorted(self._walk(self.path))

    @cached_property
    def checkout(self) -> Path | None:
        """The top of the git checkout or the archive that it lies in."""
        return self.top or checkout_of(self.path)

    @cached_property
    def surroundings(self) -> Path:
        """The folder around the package whose files its build can reach, since setup.py may name ../csrc."""
        top = self.surroundings_in_git
        return top.parent if top == self.path else top

    @cached_property
    def surroundings_in_git(self) -> Path:
        """The top of its checkout or archive, or else its folder. For a submodule it is the outer top."""
        checkouts = (folder for folder in (self.path, *self.path.parents) if _is_outermost(folder / ".git"))
        return self.top or next(checkouts, self.path)

    def for_publishing(self) -> "PackageFolder":
        """The package as it is now, without the files that git ignores."""
        if self.top:  # We have fetched it.
            return self
        ignored = ignored_files(self.path, self.surroundings_in_git)
        ignored.refuse(self.path / name for name in DESCRIPTIONS)
        return replace(self, ignored=ignored)

    @property
    def reads_requirements(self) -> bool:
        """Whether its metadata may come from a requirements file."""
        return bool(re.search(r"requirements[\w.-]*\.txt", self.build_scripts))

    def named_neighbours(self) -> set[Path]:
        """The files that its build scripts name as ../PATH, since CMake and a shell do not list theirs."""
        waiting, found = [self.path / name for name in self.files], set[Path]()
        while waiting:
            script = waiting.pop()
            if _BUILD_SCRIPT.fullmatch(script.name) and script.is_file():
                for name in re.findall(r"(?:\.\./)+[\w./+-]+", script.read_text("latin-1")):
                    path = Path(os.path.normpath(script.parent / name))
                    new = {each for each in (path, path / "CMakeLists.txt") if each.is_file()} - found
                    found |= new
                    waiting += new
        around = {
            path for path in found if path.is_relative_to(self.surroundings) and path not in self.ignored
        }
        return {path for path in around if not path.is_relative_to(self.path)}

    @property
    def left_out(self) -> list[Path]:
        """What git ignores in the folder, and a build would otherwise have copied."""
        inside = [path for path in self.ignored.paths if path.is_relative_to(self.path)]
        return [path for path in inside if self._is_source(path)]

    @property
    def has_cuda_files(self) -> bool:
        return any(name.endswith(".cu") for name in self.files)

    @property
    def may_use_cuda(self) -> bool:
        described = (self.path / name for name in (*DESCRIPTIONS, "CMakeLists.txt") if name in self.files)
        return self.has_cuda_files or any(_WANTS_TOOLKIT.search(file.read_bytes()) for file in described)

    @property
    def is_kernel_project(self) -> bool:
        return (self.path / "build.toml").is_file()

    @property
    def has_backend(self) -> bool:
        return any((self.path / name).is_file() for name in DESCRIPTIONS)

    @property
    def needs_compiler(self) -> bool:
        """Judged by its files alone. One that ships .cu files to compile at run time does not."""
        return bool(_COMPILES.search(self.build_scripts))

    @property
    def empty_submodules(self) -> list[str]:
        """Those that a clone without --recursive, or an archive, has left out."""
        top = self.checkout or self.path
        if not (top / ".gitmodules").is_file():
            return []
        listing = (top / ".gitmodules").read_text("utf-8", errors="replace")
        names = re.findall(r"(?m)^\s*path\s*=\s*(.+?)\s*$", listing)
        return [name for name in names if not (top / name).is_dir() or not _entries(top / name)]

    @cached_property
    def fingerprint(self) -> str:
        """Of all that can be reached from the folder, through links too, and of C++ that it may take in."""
        _ = self.wheel_fingerprint  # `stage` compares with it, so it must be of the same moment.
        return self._hash(with_outside_data=True)

    @cached_property
    def wheel_fingerprint(self) -> str:
        """A wheel gets no file through a link that leaves the project, so a data set there is not read."""
        return self._hash(with_outside_data=False)

    def _hash(self, with_outside_data: bool) -> str:
        state, project = hashlib.sha256(), self.checkout or self.path
        for name in self.files:
            path = self.path / name
            is_whole = with_outside_data or Path(os.path.realpath(path)).is_relative_to(project)
            for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
                if (is_whole or file.suffix in _CXX) and self._is_hashed(file):
                    state.update(bytes(file.relative_to(self.path)) + b"\0" + hash_file(file))
        if project != self.path and _LOOKS_UPWARDS.search(self.build_scripts):
            for name in PackageFolder(project, ignored=self.ignored).files:
                if name.endswith(_CXX) and (project / name).is_file():
                    state.update(os.fsencode(name) + b"\0" + hash_file(project / name))
        if self.checkout and _VERSION_FROM_TAG.search(self.build_scripts) and shutil.which("git"):
            state.update(os.fsencode(git(self.path, "describe", "--tags", "--abbrev=0").stdout))
        return state.hexdigest()

    def _is_hashed(self, file: Path) -> bool:
        return file.is_file() and "__pycache__" not in file.parts and file not in self.ignored

    @cached_property
    def build_scripts(self) -> str:
        """Their text, without comments."""
        scripts = (self.path / name for name in (*DESCRIPTIONS, "setup.cfg"))
        text = "\n".join(script.read_text("latin-1") for script in scripts if script.is_file())
        return re.sub(r"(?m)(^|\s)#.*", "", text)

    def stage(self, folder: Path) -> Path:
        """A copy to build in, with links to what lies around it. It has the state of the fingerprints."""
        top = self.surroundings
        # Each folder on the way down is made anew, with links to all else that the original holds.
        copy, original = folder, top
        for name in self.path.relative_to(top).parts:
            copy.mkdir(parents=True, exist_ok=True)
            inner = re.sub(r"[^\w.+-]", "_", name)  # nvcc hands paths to a shell.
            for neighbour in _entries(original):
                if neighbour.name not in (name, inner):
                    self._link(neighbour, copy / neighbour.name)
            copy, original = copy / inner, original / name
        for name in self.files:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.path / name, copy / name, follow_symlinks=False)
        history = self.path / ".git"  # Versions come from it, and setup.py may write to it.
        if history.is_dir():
            shutil.copytree(history, copy / ".git", symlinks=True)
        elif history.is_file():
            shutil.copy(history, copy)
        if not self.top and replace(self).wheel_fingerprint != self.wheel_fingerprint:
            raise changed_meanwhile(self.path)
        return copy

    def _link(self, original: Path, copy: Path) -> None:
        """A folder that holds ignored files is made anew, with links to the others."""
        if self._is_ignored(original):
            return
        if original.is_symlink() or original not in self._above_ignored:
            return copy.symlink_to(original)
        copy.mkdir()
        for entry in _entries(original):
            self._link(entry, copy / entry.name)

    def _is_ignored(self, entry: Path) -> bool:
        """For an entry of a folder that is not ignored. Only a link needs the slow search."""
        return entry in (self.ignored if entry.is_symlink() else self.ignored.paths)

    @cached_property
    def _above_ignored(self) -> set[Path]:
        return {parent for path in self.ignored.paths for parent in path.parents}

    def top_of_copy(self, copy: Path) -> Path:
        """What stands for `checkout` around the result of `stage`."""
        depth = len(self.path.relative_to(self.checkout or self.path).parts)
        return (copy, *copy.parents)[depth]

    def original_of(self, staged: Path, copy: Path) -> Path:
        """For a folder that `stage` has made around `copy`, the folder that it stands for."""
        if staged.is_relative_to(copy) or not staged.is_dir():
            return staged
        return Path(os.path.normpath(self.path / os.path.relpath(staged, copy)))

    def _walk(self, folder: Path) -> Iterator[str]:
        for path in folder.iterdir():
            if not self._is_source(path) or self._is_ignored(path):
                continue
            if path.is_symlink() or path.is_file():
                yield path.relative_to(self.path).as_posix()
            elif path.is_dir():
                yield from self._walk(path)

    def _is_source(self, path: Path) -> bool:
        if LEFTOVER.fullmatch(path.relative_to(self.path).as_posix()):
            return False
        return path.is_symlink() or not path.is_dir() or not _is_generated(path)


Source = PackageFolder | SourceFiles


def changed_meanwhile(path: Path) -> CompileError:
    return CompileError(
        f"{path} changed during the build, so the result could mix old code with new.",
        "Build again. What has not changed comes from the compiler cache.",
    )


def open_source(paths: StrPath | Sequence[StrPath]) -> Source:
    """A package's folder or its setup.py, or the source files of one module."""
    named = [Path(path) for path in as_list(paths)]
    if len(named) != 1 or (named[0].is_file() and named[0].suffix in SOURCE_SUFFIXES):
        return open_files(named)
    (path,) = named
    return open_package(path.parent if path.name in DESCRIPTIONS and path.is_file() else path)


def open_package(path: Path, fetched_as: str = "", top: Path | None = None) -> PackageFolder:
    package = PackageFolder(path.resolve(), top, fetched_as)
    if package.has_backend or package.is_kernel_project:
        return package
    remedy = "Name a folder with a setup.py, a pyproject.toml or a build.toml, or .cu and .cpp files."
    if not path.exists():
        raise UsageError(f"{path} does not exist.", remedy)
    if inner := packages_below(path):
        choices = [f"#subdirectory={each.relative_to(top)}" if top else str(each) for each in inner[:5]]
        lead = "End its URL with" if top else "Name"
        remedy = f"{lead} the folder that has the package: {' or '.join(choices)}"
    raise UsageError(f"{fetched_as or path} is nothing that we can build.", remedy)


def packages_below(folder: Path) -> list[Path]:
    """Those at the least depth that has any."""
    for levels in ("*", "*/*", "*/*/*"):
        found = {file.parent for name in DESCRIPTIONS for file in folder.glob(f"{levels}/{name}")}
        # A submodule is another project, which this one only uses.
        own = sorted(each for each in found if not (each / ".git").is_file())
        # A pyproject.toml alone often holds no more than the settings of tools.
        if own := [each for each in own if PackageFolder(each).needs_compiler]:
            return own
    return []


def _is_outermost(mark: Path) -> bool:
    """The .git of a submodule and of a worktree is a file, which says where its repository lies."""
    return mark.is_dir() or (mark.is_file() and bool(re.search(rb"/worktrees/[^/]+\s*$", mark.read_bytes())))


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _is_generated(folder: Path) -> bool:
    return folder == cache_dir() or is_environment(folder) or (folder / "CMakeCache.txt").exists()


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except PermissionError:
        return []
