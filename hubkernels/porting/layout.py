"""Lays out the files of a wheel as the Python package of a kernel."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from hubkernels.errors import ProjectError, UsageError
from hubkernels.interface.imports import needed_imports, top_level_names
from hubkernels.interface.syntax import parse
from hubkernels.paths import DATA, read_data
from hubkernels.porting.imports import Homes, Name, lookups_by_name, with_relative_imports
from hubkernels.release.folder import SYMBOLS_FILE
from hubkernels.release.layout import METADATA_FILE
from hubkernels.text import listed
from hubkernels.wheel.modules import is_torch_importer
from hubkernels.wheel.trial import NO_LIBRARIES

Files = dict[str, bytes]  # By path.

_INIT = "__init__.py"
_LOOKS_BESIDE = re.compile(
    rb"""^(?=.*__file__).*(\.parent\.parent|\.parents\[|dirname.*dirname|\.\.[/"']|pardir)"""
)
_ASIDE = "_modules"  # It holds each top-level module whose name the main package uses for something else.


@dataclass(frozen=True)
class Layout:
    """Where the modules of one wheel go. Its main package becomes the kernel, and the others move into it."""

    homes: Homes
    binaries: dict[str, str]  # The path in the wheel of each compiled module, by its name in the kernel.
    is_binary_alone: bool

    @classmethod
    def of(cls, files: Files, binaries: Mapping[str, str], name: str, only: str | None) -> "Layout":
        """`binaries` gives each compiled module's path by its name in the wheel. `only` chooses one."""
        if only:
            named = [each for each in binaries if only in (each, each.rpartition(".")[2])]
            if len(named) != 1:
                raise UsageError(
                    f"`--module {only}` does not name one compiled module of the package.",
                    f"Choose from {listed(binaries) or 'none: its binaries are no Python modules'}.",
                )
            return cls({}, {named[0].rpartition(".")[2]: binaries[named[0]]}, is_binary_alone=True)

        folders = {_top_of(path) for path in files if "/" in path}
        with_code = {_top_of(path) for path in files if path.endswith((".py", ".so"))}
        tops = sorted(top for top in folders | with_code if top.isidentifier() and top not in NO_LIBRARIES)
        packages = [top for top in tops if top in folders and top in with_code]
        named = [each for each in packages if _letters(each) == _letters(name)]
        main = packages[0] if len(packages) == 1 else next(iter(named), None)
        taken = _attributes(main, files) if main else set()
        homes: dict[str, Name] = {}
        for top in tops:
            homes[top] = () if top == main else (_ASIDE, top) if top in taken else (top,)
        moved = {}
        for module, path in binaries.items():
            top, *below = module.split(".")
            if top in homes:
                moved[".".join([*homes[top], *below])] = path
        return cls(homes, moved, is_binary_alone=False)

    def package(self, files: Files, stubs: Mapping[str, Files]) -> Files:
        """`stubs` has the .pyi files of each compiled module, by their paths from the module's folder."""
        package = {PurePosixPath(path).name: files[path] for path in self.binaries.values()}
        if not self.is_binary_alone:
            package = {}
            for path, content in files.items():
                if (new := self._moved(path)) and not is_torch_importer(content):  # The client loads torch.
                    is_python = path.endswith((".py", ".pyi"))
                    package[new] = with_relative_imports(content, new, self.homes) if is_python else content
        for name in {METADATA_FILE, SYMBOLS_FILE} & package.keys():
            raise ProjectError(
                f"The package has a file {name}, and a kernel needs that name.",
                "Publish its compiled module with `--module NAME`, or rename the file with `--patch`.",
            )
        for module, described in stubs.items():
            folder = PurePosixPath(*module.split(".")).parent
            package |= {str(folder / name): content for name, content in described.items()}
        package[_INIT] = self._entrance(package, stubs)
        # A kernel's user cannot import its submodules by name, so each package must lead to its own.
        for folder in () if self.is_binary_alone else _folders_of_modules(package):
            own = package.get(init := str(folder / _INIT), b"")
            if b"__getattr__" not in own:
                package[init] = _extended(own, [(DATA / "generated" / "submodules.py.in").read_text()])
        return package

    def lookups(self, files: Files, distribution: str) -> list[str]:
        """The places in the wheel that may look for the package by its old name, or in its old place."""
        places = []
        for path, content in files.items():
            if path.endswith(".py") and self._moved(path) and not is_torch_importer(content):
                lines = set(lookups_by_name(content, self.homes, distribution))
                if len(self.homes) > 1 and not self.homes[_top_of(path)]:  # What lay beside it is now within.
                    numbered = enumerate(content.splitlines(), start=1)
                    lines.update(number for number, line in numbered if _LOOKS_BESIDE.search(line))
                places += [f"{path}:{line}" for line in sorted(lines)]
        return places

    def _moved(self, path: str) -> str | None:
        top = _top_of(path)
        if top not in self.homes or path.endswith(".pyc"):
            return None
        home = self.homes[top]
        return "/".join([*home[:-1], path]) if home else path.partition("/")[2]

    def _entrance(self, package: Files, stubs: Mapping[str, Files]) -> bytes:
        own = package.get(_INIT, b"")
        nodes = ast.walk(parse(own))
        if any(
            isinstance(each, ast.FunctionDef | ast.ClassDef) or getattr(each, "level", 0) for each in nodes
        ):
            return own
        return _extended(own, _exports({name: stubs.get(name, {}) for name in self.binaries}))


def public_modules(package: Files) -> list[str]:
    """The dotted names of the kernel's Python submodules."""
    names = [path.removesuffix(".py").removesuffix("/__init__") for path in package if path.endswith(".py")]
    return sorted(name.replace("/", ".") for name in names if re.fullmatch(r"[^\W_]\w*(/[^\W_]\w*)*", name))


def _extended(own: bytes, lines: list[str]) -> bytes:
    return own + "\n".join(["\n" * bool(own) + "# hubkernels has added the rest.", *lines]).encode()


def _folders_of_modules(package: Files) -> set[PurePosixPath]:
    """A folder beside a module of the same name is no package."""
    modules = [PurePosixPath(path) for path in package if path.endswith((".py", ".so")) and path != _INIT]
    stems = {module.with_name(module.name.partition(".")[0]) for module in modules}
    folders = {
        folder for stem in stems for folder in (stem.parent if stem.name == "__init__" else stem).parents
    }
    return {folder for folder in folders - stems if all(map(str.isidentifier, folder.parts))}


def _attributes(package: str, files: Files) -> set[str]:
    """The names that the package may have. Importing a submodule of such a name would replace one."""
    inside = {
        path.partition("/")[2]: content for path, content in files.items() if path.startswith(f"{package}/")
    }
    names = set(_bound_names(parse(inside.get(_INIT, b""))))
    for path in inside if "*" in names else ():
        names.update(_bound_names(parse(inside[path])) if path.endswith(".py") else ())
    return names | set(map(_top_of, inside))


def _bound_names(node: ast.AST) -> Iterator[str]:
    match node:
        case (
            ast.FunctionDef(name)
            | ast.AsyncFunctionDef(name)
            | ast.ClassDef(name)
            | ast.Name(name, ast.Store())
        ):
            yield name
        case ast.ImportFrom(names=aliases):
            yield from (each.asname or each.name for each in aliases)
        case ast.alias(asname=str(name)):
            yield name
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _bound_names(child)


def _letters(name: str) -> str:
    """The distribution SAM-2 has the package sam2."""
    return re.sub(r"[-_.]", "", name).lower()


def _exports(stubs: Mapping[str, Files]) -> list[str]:
    """The lines that give a package with no code of its own the names of its compiled modules."""
    lines, names = [], []
    for module, described in stubs.items():
        last = module.rpartition(".")[2]
        stub = parse(described.get(f"{last}.pyi") or described.get(f"{last}/__init__.pyi") or b"")
        public = [name for name in _declared(stub) if not name.startswith("_") and name not in names]
        lines.append(f"from .{module} import {', '.join(public) or '*'}")
        names += public
    return [*lines, *([f"\n__all__ = {names}"] if names else []), ""]


def _declared(stub: ast.Module) -> list[str]:
    for statement in stub.body:
        match statement:
            case ast.Assign([ast.Name("__all__")], names) | ast.AnnAssign(
                ast.Name("__all__"), _, ast.List() as names
            ):
                return list(ast.literal_eval(names))
    return []


def foreign_imports(files: Mapping[str, bytes], *, at_once: bool = False) -> set[str]:
    """The packages that the Python files need and a kernel's user may lack. Their own are among them."""
    tops: set[str] = set()
    for source in (content for path, content in files.items() if path.endswith(".py")):
        for statement, at_start in needed_imports(parse(source)).items():
            if at_start or not at_once:
                tops.update(top_level_names(statement))
    return tops.difference(sys.stdlib_module_names, read_data("python")["always"])


def _top_of(path: str) -> str:
    """The top-level name that a file of a wheel belongs to. A folder such as NAME.libs keeps its dot."""
    first, slash, _ = path.partition("/")
    return first if slash else first.partition(".")[0]
