"""The rules for layers. `kernels.kernelize` borrows `forward` alone, so a layer has no state."""

from collections.abc import Iterator

import griffe

from hubkernels.audit.package import Package
from hubkernels.audit.report import Finding, Severity
from hubkernels.interface.namespaces import ROOT, UNREADABLE, Lineage, Namespaces
from hubkernels.paths import read_data


def layer_findings(package: Package) -> Iterator[Finding]:
    try:
        yield from _findings(Namespaces(package.sources.get), package.prefix)
    except UNREADABLE as error:
        yield Finding(
            "layers", "", f"are not checked, as reading them raised {type(error).__name__}", "warning"
        )


def _findings(names: Namespaces, prefix: str) -> Iterator[Finding]:
    root = names.module()
    if root is None:
        return
    layers = names.find(root, "layers") or names.module(f"{ROOT}.layers")
    if not isinstance(layers, griffe.Module):
        return
    faults = {}
    for name in names.exports(layers):
        found = names.find(layers, name)
        if isinstance(found, griffe.Class) and None in names.lineage(found):
            faults[name] = list(_faults(found, names.lineage(found)))
    if faults and "layers" not in names.exports(root):
        yield Finding("layers", f"{prefix}__init__.py", "does not export `layers` in __all__", "warning")
    # Beside good layers, published kernels have such classes for use as ordinary modules.
    severity: Severity = "error" if all(faults.values()) else "warning"
    for name, found_faults in faults.items():
        for place, fault in found_faults:
            message = f"kernelize cannot use {name}, because it has {fault}"
            yield Finding("layers", prefix + place, message, severity)


def _faults(layer: griffe.Class, lineage: Lineage) -> Iterator[tuple[str, str]]:
    """Each with its place in the source."""
    policy = read_data("python")["layers"]
    places: dict[str, str | None] = {}
    for ancestor in lineage:
        if ancestor is None:
            places.setdefault("__init__", None)  # nn.Module's hides those of later bases.
            continue
        for name, member in ancestor.members.items():
            # griffe also lists a bare annotation and what a constructor assigns. The class has neither.
            if isinstance(member, griffe.Object) and member.labels != {"instance-attribute"}:
                places.setdefault(name, _place(member))
    if "forward" not in places:
        yield _place(layer), "no forward"
    for name, place in places.items():
        if place and name not in policy["flags"] + policy["inherited"]:
            yield place, "a constructor" if name == "__init__" else f"the member {name}"


def _place(defined: griffe.Object) -> str:
    return f"{defined.module.filepath}:{defined.lineno}"
