"""A variant's Python modules, parsed and never run."""

import ast
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from hubkernels.audit.report import Finding
from hubkernels.interface.syntax import parse_or_raise
from hubkernels.release.folder import VariantFolder
from hubkernels.release.package import PackageFiles
from hubkernels.release.variant import Variant

Name = tuple[str, ...]  # A module's dotted name within the package. The package itself is ().

_MODULE_SUFFIXES = (".py", ".so", ".pyd")


@dataclass(frozen=True, eq=False)
class Module:
    file: str  # Within the variant.
    name: Name
    tree: ast.Module

    def place(self, node: ast.stmt | ast.expr) -> str:
        return f"{self.file}:{node.lineno}"

    def target(self, statement: ast.ImportFrom) -> Name | None:
        """The module that a relative import reads from. None if it is absolute, or leaves the package."""
        folder = self.name if PurePosixPath(self.file).name == "__init__.py" else self.name[:-1]
        steps_up = statement.level - 1
        if not 0 <= steps_up <= len(folder):
            return None
        below = statement.module.split(".") if statement.module else []
        return (*folder[: len(folder) - steps_up], *below)


@dataclass
class Package:
    prefix: str = ""  # The way from the variant to the package.
    modules: dict[Name, Module] = field(default_factory=dict)
    sources: dict[str, bytes] = field(default_factory=dict)  # Of those modules, by path in the package.
    importable: set[Name] = field(default_factory=set)  # With compiled modules and bare folders.


def read_package(folder: VariantFolder, variant: Variant, findings: list[Finding]) -> Package:
    try:
        return _read(PackageFiles(folder), variant, findings)
    except ValueError as error:
        findings.append(Finding("layout", "", str(error)))
        return Package()


def _read(files: PackageFiles, variant: Variant, findings: list[Finding]) -> Package:
    if "__init__.py" not in files.sizes:
        findings.append(Finding("layout", "__init__.py", "is missing"))
    package = Package(files.prefix)
    for path in files.sizes:
        if not path.endswith(_MODULE_SUFFIXES):
            continue
        *parents, base = path.split("/")
        name = tuple(parents) if base == "__init__.py" else (*parents, base.partition(".")[0])
        package.importable.update(name[:length] for length in range(len(name) + 1))
        if not path.endswith(".py"):
            continue
        file = files.prefix + path
        source = files.read(path) or b""
        if tree := _parse(file, source, variant, findings):
            package.modules[name] = Module(file, name, tree)
            package.sources[path] = source
    return package


def _parse(file: str, source: bytes, variant: Variant, findings: list[Finding]) -> ast.Module | None:
    """Syntax that only the variant's oldest Python lacks is a warning."""
    try:
        try:
            return parse_or_raise(source, feature_version=variant.python)
        except SyntaxError as error:
            tree = parse_or_raise(source)
            findings.append(Finding("python-syntax", f"{file}:{error.lineno}", error.msg, "warning"))
            return tree
    except SyntaxError as error:
        findings.append(Finding("python-syntax", f"{file}:{error.lineno or 1}", error.msg))
    except ValueError as error:
        findings.append(Finding("python-syntax", file, str(error)))
    return None
