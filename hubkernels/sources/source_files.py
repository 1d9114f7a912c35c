"""Source files with no package around them, as `torch.utils.cpp_extension.load` takes them."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from keyword import iskeyword
from pathlib import Path
from string import Template

from hubkernels.errors import ProjectError, UsageError
from hubkernels.git import checkout_of
from hubkernels.paths import DATA
from hubkernels.project.ignored import NOTHING_IGNORED, Ignored, ignored_files, outside_link
from hubkernels.release.digest import hash_file
from hubkernels.text import listed

SOURCE_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx")
HEADER_SUFFIXES = (".h", ".hpp", ".cuh", ".inl")
ORIGIN = "origin"  # The staged package reaches the files' folders through links named origin, origin1, ...

# A string is matched first and kept, since it may hold "//".
_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_INCLUDE = re.compile(r'(?m)^\s*#\s*include\s*([<"])([^>"\n]+)')
_OPERATORS = re.compile(r"\b(STABLE_)?TORCH_LIBRARY(_FRAGMENT)?\s*\(")
_BINDING = re.compile(r"\bPYBIND11_MODULE\s*\(\s*(\w+)", re.ASCII)


@dataclass(frozen=True)
class SourceFiles:
    """They make one module. One of them has its bindings."""

    paths: tuple[Path, ...]
    ignored: Ignored = NOTHING_IGNORED  # What they must not include.
    chosen_name: str = ""  # What TORCH_EXTENSION_NAME stands for, if not the file's name.
    top = None  # They are never fetched.

    @property
    def surroundings(self) -> Path:
        return self.path.parent

    def for_publishing(self) -> "SourceFiles":
        """Whoever names an ignored file means to publish it, and the files that it includes."""
        checkout = checkout_of(self.path)
        top = checkout or self.surroundings
        for header in sorted(self.files_read - set(self.paths)):
            if header.is_relative_to(top) and not header.resolve().is_relative_to(top):
                raise outside_link(header)
        ignored = ignored_files(self.surroundings, checkout)
        return self if any(path in ignored for path in self.paths) else replace(self, ignored=ignored)

    @cached_property
    def path(self) -> Path:
        """The file with the bindings."""
        bound = [path for path in self.paths if _BINDING.search(self._text(path))]
        bound = bound or [path for path in self.paths if _OPERATORS.search(self._text(path))][:1]
        if not bound:
            raise ProjectError(
                f"{self.name} {'has' if len(self.paths) == 1 else 'have'} no PYBIND11_MODULE and no"
                " TORCH_LIBRARY, so Python could call nothing.",
                'End a file with: PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("name", &function); }',
            )
        if len(bound) > 1:
            raise ProjectError(
                f"{listed(path.name for path in bound)} each have a PYBIND11_MODULE.",
                "Files that are named together make one module. Build these one at a time.",
            )
        return bound[0]

    @property
    def home(self) -> Path:
        return self.path

    @property
    def name(self) -> str:
        return listed(path.name for path in self.paths)

    @property
    def has_cuda_files(self) -> bool:
        return any(path.suffix == ".cu" for path in self.paths)

    may_use_cuda = needs_cuda = has_cuda_files

    @property
    def module(self) -> str:
        if (found := _BINDING.search(self._text(self.path))) and found[1] != "TORCH_EXTENSION_NAME":
            return found[1]
        name = _as_word(self.chosen_name or self.path.stem)
        return name if name.isidentifier() and not iskeyword(name) else f"_{name}"

    @property
    def files_read(self) -> set[Path]:
        """The files and their own headers."""
        return {file for texts in self._texts.values() for file in texts}

    @property
    def fingerprint(self) -> str:
        hashes = sorted(hash_file(file) for texts in self._texts.values() for file in texts)
        return hashlib.sha256(os.fsencode(self.name) + b"".join(hashes)).hexdigest()

    def stage(self, folder: Path) -> Path:
        """A package around the files. Its version changes with them, so that pip installs it anew."""
        module = self.module
        (folder / module).mkdir(parents=True)
        # Through links, so that each file finds its own headers and no character of its path needs quoting.
        links: dict[Path, str] = {}
        sources: list[Path] = []
        for path in self.paths:
            if path.parent not in links:
                links[path.parent] = f"{ORIGIN}{len(links) or ''}"
                (folder / links[path.parent]).symlink_to(path.parent)
            stem = _as_word(path.stem)
            while any(source.stem == stem for source in sources):  # a.cu and a.cpp would both make a.o.
                stem += "_"
            sources.append(folder / f"{stem}{path.suffix}")
            text = f'{self._implied_headers(path)}#include "{links[path.parent]}/{path.name}"\n'
            if path == self.path and not _BINDING.search(self._text(path)):  # Its import registers operators.
                text += "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}\n"
            sources[-1].write_bytes(os.fsencode(text))
        values = {
            "name": module.strip("_") or "extension",
            "version": f"0.{int(self.fingerprint[:8], 16)}",
            "module": module,
            "sources": [source.name for source in sources],
            "kind": "CUDAExtension" if self.has_cuda_files else "CppExtension",
        }
        for name, template in (("setup.py", "setup.py.in"), (f"{module}/__init__.py", "lone_init.py.in")):
            (folder / name).write_text(Template((DATA / "wheel" / template).read_text()).substitute(values))
        return folder

    def top_of_copy(self, copy: Path) -> Path:
        return copy / ORIGIN

    @cached_property
    def _texts(self) -> dict[Path, dict[Path, str]]:
        return {path: _with_own_headers(path) for path in self.paths}

    def _text(self, path: Path) -> str:
        return "\n".join(self._texts[path].values())

    def _implied_headers(self, path: Path) -> str:
        """Those that load_inline adds. Torch's take a minute, so a file that needs none is spared them."""
        text = self._text(path)
        included = [name for _, name in _INCLUDE.findall(text)]
        implied = ["cuda.h", "cuda_runtime.h"] if path.suffix == ".cu" else []
        uses_torch = bool(re.search(r"\b(torch|at|c10)::|TORCH_CHECK", text))
        if path == self.path:
            needs_torch = uses_torch or not any("pybind11/" in name for name in included)
        else:
            needs_torch = uses_torch and not any(name.startswith(("torch/", "ATen/")) for name in included)
        if needs_torch:
            implied.append("torch/extension.h")
        uses_streams = path.suffix == ".cu" and re.search(r"\b(at|c10)::cuda::|C10_CUDA_", text)
        if uses_streams and not any(name.startswith(("ATen/cuda/", "c10/cuda/")) for name in included):
            implied += ["ATen/cuda/CUDAContext.h", "c10/cuda/CUDAGuard.h"]
        return "".join(f"#include <{name}>\n" for name in implied)


def is_source_file(name: str) -> bool:
    """A folder or a repository can have such a name too, as llama.cpp has."""
    return name.endswith(SOURCE_SUFFIXES + HEADER_SUFFIXES) and "://" not in name and not Path(name).is_dir()


def open_files(paths: Sequence[Path]) -> SourceFiles:
    """Headers may be among them, as after a shell's `csrc/*`. They count where a source includes them."""
    sources = []
    for path in paths:
        if not path.is_file() or path.suffix not in SOURCE_SUFFIXES + HEADER_SUFFIXES:
            raise UsageError(
                f"{path} is no source file." if path.exists() else f"{path} does not exist.",
                "A list makes one module of .cu and .cpp files. `build_wheels` builds several packages.",
            )
        if re.search(r'["\n]', path.name):
            raise UsageError(f"C++ cannot include a file named {path.name!r}.", "Rename it.")
        if not os.access(path, os.R_OK):
            raise UsageError(f"Cannot read {path}.", "Check its rights.")
        if path.suffix in SOURCE_SUFFIXES:
            sources.append(path.parent.resolve() / path.name)
    if not sources:
        raise UsageError("No source file is named.", "Name the .cu and .cpp files of a module.")
    files = SourceFiles(tuple(sorted(set(sources))))
    _ = files.module  # Files with no bindings are refused now, before anything is downloaded.
    return files


def _with_own_headers(path: Path) -> dict[Path, str]:
    """The text of the file and of each header of its own, without comments."""
    texts, waiting = {}, [path]
    while waiting:
        file = Path(os.path.normpath(waiting.pop()))
        if file not in texts and file.is_file():
            texts[file] = _COMMENT.sub(r"\1 ", file.read_text("utf-8-sig", errors="replace"))
            waiting += [file.parent / name for mark, name in _INCLUDE.findall(texts[file]) if mark == '"']
    return texts


def _as_word(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)
