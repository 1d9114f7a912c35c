"""Follows the app's imports through the Space's own files, and runs none of them."""

import ast
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from hubkernels.interface.syntax import GUARDED, Timing, timed_nodes
from hubkernels.sources.package import PackageFolder
from hubkernels.sources.python_calls import parse_python
from hubkernels.spaces.checkout import PREINSTALLED, Checkout

_WITH_SETUPTOOLS = ("distutils", "packaging", "pkg_resources", "setuptools", "wheel")
_EXTENDS_PATH = re.compile(rb"(?m)^.*(sys\.path\b|addsitedir|from sys import .*\bpath|\bpath\.insert\().*")
_FETCHES_CODE = re.compile(rb"(?m)^[^#\n]*(\(\W{0,4}git\W{1,4}clone|clone_from\(|sys\.modules\[\W\w+\W\] ?=)")


@dataclass(frozen=True)
class Import:
    label: str
    module: str  # A relative one starts with its dots.
    timing: Timing
    names: tuple[str, ...] = ()  # What `from` takes out of it.

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]


@dataclass
class Imports:
    outside: list[Import] = field(default_factory=list)  # The Space's files do not have these.
    # Each with the place in the Space that it looks at, without a suffix.
    inside: list[tuple[Import, Path]] = field(default_factory=list)
    missing: list[tuple[Import, Path]] = field(default_factory=list)
    # Each finds a folder with no __init__.py, which loses against an installed package of that name.
    namespaces: list[Import] = field(default_factory=list)
    too_high: list[Import] = field(default_factory=list)  # Relative ones that lead out of their package.
    at_start: set[str] = field(default_factory=set)  # The files that the app imports at its start.
    fetches_code: bool = False  # The app clones something, or makes modules by hand.


def script_nodes(tree: ast.Module, is_main: bool = False) -> Iterator[tuple[ast.AST, Timing]]:
    """A function that the file calls at its start comes twice, the second time with that timing.

    A fallback counts as guarded, since the app often has what it tries first.
    """
    functions = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
    nodes = list(timed_nodes(tree.body, is_script=is_main))
    for node, timing in nodes:  # It grows.
        yield node, GUARDED if timing.is_fallback else timing
        match node:
            case ast.Call(ast.Name(name)) if timing.at_start and name in functions:
                nodes += timed_nodes(functions.pop(name).body, is_script=is_main)


def imports_in(nodes: Iterable[tuple[ast.AST, Timing]], file: str) -> Iterator[Import]:
    for node, timing in nodes:
        label = f"{file}:{getattr(node, 'lineno', 0)}"
        match node:
            case ast.Import(names=aliases):
                yield from (Import(label, each.name, timing) for each in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                names = tuple(each.name for each in aliases)
                yield Import(label, "." * level + (module or ""), timing, names)
            case ast.Call(function, [ast.Constant(str(module))]) if re.fullmatch(r"\w[\w.]*", module):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield Import(label, module, timing)


def undeclared_build_imports(source: PackageFolder) -> list[Import]:
    """What its setup.py imports, though neither Python, setuptools, itself nor its pyproject.toml has it."""
    try:
        nodes = script_nodes(parse_python(source.path / "setup.py"), is_main=True)
    except (OSError, SyntaxError, ValueError):
        return []
    described = source.path / "pyproject.toml"
    declared = described.read_text("latin-1").lower().replace("-", "_") if described.is_file() else ""
    own = {part.removesuffix(".py") for name in source.files for part in name.split("/")}
    present = {*sys.stdlib_module_names, *_WITH_SETUPTOOLS, *own}
    imports = imports_in(nodes, "setup.py")
    return [each for each in imports if each.top not in present and each.top.lower() not in declared]


def read_imports(checkout: Checkout) -> Imports:
    follower = _Follower(checkout)
    found = follower.follow()
    # A file may extend sys.path for imports that were followed before it was read.
    return follower.follow() if follower.extends_path else found


class _Follower:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout, self.found = checkout, Imports()
        self.app = checkout.folder / checkout.app_file
        self.waiting: deque[tuple[Path, bool]] = deque()
        self.own: dict[Path, list[Import]] = {}  # The imports of each file.
        self.lazy: set[Path] = set()  # The files with a `__getattr__`.
        self.extends_path = False
        self.path_words: set[str] = set()  # Those of the lines that extend it.

    def follow(self) -> Imports:
        self.found, seen = Imports(fetches_code=self.found.fetches_code), set()
        self.waiting.append((self.app, True))
        while self.waiting:
            file, at_start = step = self.waiting.popleft()
            if step not in seen and (file, True) not in seen:
                seen.add(step)
                for each in self._imports_of(file):
                    timing = replace(each.timing, at_start=at_start and each.timing.at_start)
                    self._follow(replace(each, timing=timing), file)
                if at_start:
                    self.found.at_start.add(self.checkout.relative(file))
        return self.found

    def _imports_of(self, file: Path) -> list[Import]:
        if file not in self.own:
            try:
                tree = parse_python(file)
            except (OSError, SyntaxError, ValueError):  # Another rule reports it.
                return []
            nodes = script_nodes(tree, file == self.app)
            self.own[file] = list(imports_in(nodes, self.checkout.relative(file)))
            text = file.read_bytes()
            for line in _EXTENDS_PATH.finditer(text):
                self.extends_path = True
                self.path_words.update(re.findall(r"[\w-]+", line[0].decode("latin-1")))
                self.found.fetches_code |= b"snapshot_download" in text
            self.found.fetches_code |= bool(_FETCHES_CODE.search(text))
            if re.search(rb"(?m)^def __getattr__", text):
                self.lazy.add(file)
        return self.own[file]

    def _follow(self, wanted: Import, file: Path) -> None:
        dotted = wanted.module.lstrip(".")
        parts = list(filter(None, dotted.split(".")))
        if level := len(wanted.module) - len(dotted):
            package = Path(os.path.normpath(file.parent / ("../" * (level - 1))))
            if self.app.is_relative_to(package) and (file == self.app or not self.extends_path):
                return self.found.too_high.append(wanted)
            return self._descend(wanted, package, parts)
        if self._has(self.app.parent, parts, wanted.names):
            if (parts[1:] or wanted.names) and not self._file_of(self.app.parent / wanted.top):
                self.found.namespaces.append(wanted)
            return self._descend(wanted, self.app.parent, parts)
        roots = self._added_roots(wanted, parts, file) if self.extends_path else []
        if not roots:
            return self.found.outside.append(wanted)
        if roots[1:]:  # Then the first is a guess, and what it leads to is no certain fault.
            wanted = replace(wanted, timing=replace(wanted.timing, at_start=False))
        self._descend(wanted, roots[0], parts)

    def _added_roots(self, wanted: Import, parts: list[str], file: Path) -> list[Path]:
        """What is added to sys.path is often computed, so any folder that has the module may be meant."""
        roots = dict.fromkeys([file.parent, *self._folders.get(wanted.top, ())])
        having = (root for root in roots if self._has(root, parts, wanted.names))
        fitting = list(filter(self._may_be_added, having))
        named = [root for root in fitting if root.name in self.path_words]
        has_line = self.checkout.requirements.lines_of(wanted.top, self.checkout.python)
        is_installed = has_line or wanted.top in sys.stdlib_module_names or wanted.top in PREINSTALLED
        return [] if is_installed else named or fitting

    def _has(self, root: Path, parts: list[str], names: Sequence[str]) -> bool:
        """A folder with no __init__.py loses against an installed package, so it must hold the module."""
        top = root / parts[0]
        if self._file_of(top):
            return True
        inner = [top / name for name in parts[1:2] or names]
        if inner:
            return any(self._file_of(each) or each.is_dir() for each in inner)
        return any(top.glob("*.py")) and not PackageFolder(top).has_backend

    def _may_be_added(self, root: Path) -> bool:
        """An extension's Python needs its binary, and a package's files are imported by its name."""
        is_package = (root / "__init__.py").exists() and root.name not in self.path_words
        return not is_package and not PackageFolder(root).needs_compiler

    def _descend(self, wanted: Import, place: Path, parts: list[str]) -> None:
        if not place.is_relative_to(self.checkout.folder):
            return
        for depth, part in enumerate(parts, 1):
            place /= part
            if not self._enter(wanted, place):
                return self.found.missing.append((wanted, place))
            if (file := self._file_of(place)) and file.parent != place:  # A module, and no package.
                if depth < len(parts):
                    self.found.missing.append((wanted, place / "__init__.py"))
                return
        package = place / "__init__.py"
        for name in wanted.names:
            if name == "*" or self._enter(wanted, place / name):
                continue
            if not package.exists():
                self.found.missing.append((wanted, place / name))
            # A lazy package spells its imports out for editors, and they tell which file the name is in.
            for hint in self._imports_of(package):
                if name in hint.names and hint.module.strip(".") and package in self.lazy and hint != wanted:
                    self._follow(replace(hint, timing=wanted.timing, names=()), package)

    def _enter(self, wanted: Import, place: Path) -> bool:
        self.found.inside.append((wanted, place))
        file = self._file_of(place)
        if file and file.suffix == ".py":
            self.waiting.append((file, wanted.timing.at_start))
        return bool(file) or place.is_dir()

    def _file_of(self, place: Path) -> Path | None:
        """A file that git ignores is not on the Space."""
        files = [place / "__init__.py", place.with_name(f"{place.name}.py")]
        files = list(filter(os.path.isfile, files)) or list(place.parent.glob(f"{place.name}.*so"))
        return next((each for each in files if each not in self.checkout.ignored), None)

    @cached_property
    def _folders(self) -> dict[str, list[Path]]:
        """Those that hold a module of each name."""
        found: dict[str, list[Path]] = {}
        for folder, names in self.checkout.walk():
            found.setdefault(folder.name, []).append(folder.parent)
            for name in names:
                found.setdefault(name.removesuffix(".py"), []).append(folder)
        return found
