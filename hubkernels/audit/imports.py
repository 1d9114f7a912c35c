"""Rules about a package that the client imports under a name of its own, perhaps twice in one process."""

import ast
import sys
from collections.abc import Iterator

from kernels import Metadata

from hubkernels.audit.metadata import backend_of
from hubkernels.audit.package import Module, Name, Package
from hubkernels.audit.policy import python_dependencies
from hubkernels.audit.report import Finding, Severity
from hubkernels.interface.imports import NeededImports, needed_imports, top_level_names
from hubkernels.paths import read_data
from hubkernels.release.variant import Variant

_DEFINES_OP = {"custom_op", "triton_op"}


def import_findings(package: Package, variant: Variant, metadata: Metadata | None) -> Iterator[Finding]:
    imports = {name: needed_imports(module.tree) for name, module in package.modules.items()}
    loaded = _reachable(package, imports, at_once=True)
    used = _reachable(package, imports, at_once=False)
    own_name = metadata.name.python_name if metadata else None
    available = _available(variant, metadata)
    foreign: set[str] = set()  # Each is reported once.

    for name, module in package.modules.items():
        for statement, at_start in imports[name].items():
            place = module.place(statement)
            severity: Severity = "error" if at_start and name in loaded else "warning"
            if isinstance(statement, ast.ImportFrom) and statement.level:
                if name in used and module.target(statement) not in package.importable:
                    source = "." * statement.level + (statement.module or "")
                    yield Finding(
                        "imports", place, f"imports {source}, which is not in the variant", severity
                    )
                continue
            for top in top_level_names(statement):
                is_own_module = (top,) in package.importable and top not in available
                if top == own_name or (is_own_module and name in used):
                    # The client never imports it under its own name, so that import fails whenever it runs.
                    is_sure = top == own_name and (at_start or name in used)
                    message = f"imports its own {top} by an absolute name"
                    yield Finding("imports", place, message, "error" if is_sure else severity)
                elif top not in available | foreign and name in used:
                    foreign.add(top)
                    yield Finding("imports", place, f"imports {top}, which its users may not have", "warning")
        if name in used:
            yield from _op_findings(module)


def _available(variant: Variant, metadata: Metadata | None) -> set[str]:
    names = {*sys.stdlib_module_names, *read_data("python")["always"], variant.framework.replace("-", "_")}
    if metadata:
        known = python_dependencies(backend_of(metadata))
        names.update(module for name in metadata.python_depends for module in known.get(name, []))
    return names


def _reachable(package: Package, imports: dict[Name, NeededImports], *, at_once: bool) -> set[Name]:
    """The modules that the package imports: as it loads, or at any time."""
    reached: set[Name] = set()
    pending: list[Name] = [()]
    while pending:
        name = pending.pop()
        if name in reached or name not in package.modules:
            continue
        reached.add(name)
        for statement, at_start in imports[name].items():
            if not isinstance(statement, ast.ImportFrom) or (at_once and not at_start):
                continue
            if (target := package.modules[name].target(statement)) is not None:
                pending += [target[:length] for length in range(len(target) + 1)]
                pending += [(*target, alias.name) for alias in statement.names]
    return reached


def _op_findings(module: Module) -> Iterator[Finding]:
    for node in ast.walk(module.tree):
        match node:
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), [ast.Constant(str(op)), *_]):
                if called in _DEFINES_OP:
                    message = f"two builds in one process would both define the op {op}"
                    yield Finding("op-namespace", module.place(node), message, "warning")
