"""What a variant may rely on, from the files in data/."""

import re
from dataclasses import dataclass
from functools import cache

from hubkernels.paths import DATA, read_data
from hubkernels.release.variant import Variant
from hubkernels.targets.version import Version

TORCH_ABI_FILE = DATA / "torch_abi.txt"
TORCH_C_SYMBOL = re.compile(r"(aoti_)?torch_")

# Our lists of libraries and symbols are complete for these. For the rest, what is not listed may still exist.
KNOWN_BACKENDS = ("cpu", "cuda")


@dataclass(frozen=True)
class WheelPromise(Variant):
    """A wheel, in the terms of a variant. Unlike one, it may be for a single version of Python."""

    limited_api: bool = True
    glibc: Version | None = None
    system_libraries: tuple[str, ...] = ()


def system_libraries(variant: Variant) -> tuple[str, ...]:
    """Those that a wheel declares as its users' own. A variant can declare none."""
    return variant.system_libraries if isinstance(variant, WheelPromise) else ()


def needs_limited_api(variant: Variant) -> bool:
    return variant.limited_api if isinstance(variant, WheelPromise) else True


def allowed_libraries(variant: Variant) -> dict[str, str]:
    """Globs of the libraries that are there when `variant` loads, each with the pattern of its symbols."""
    framework = variant.framework.removesuffix("-stable-abi")
    scopes = ["system", framework, variant.backend, f"{framework}-{variant.backend}"]
    if not needs_limited_api(variant):
        scopes.append("one-python")
    if variant.backend_version:
        scopes.append(f"{variant.backend}{variant.backend_version.major}")
    tables = read_data("libraries")
    return {glob: symbols for scope in scopes for glob, symbols in tables.get(scope, {}).items()}


@cache
def torch_c_interface() -> dict[Version, frozenset[str]]:
    """The C symbols of each torch release that we know."""
    releases: dict[Version, set[str]] = {}
    symbols: set[str] = set()
    for line in TORCH_ABI_FILE.read_text().splitlines():
        if line.startswith("["):
            symbols = releases[Version.parse(line.strip("[]"))] = set(symbols)
        elif line.startswith("-"):
            symbols.remove(line[1:])
        elif line and not line.startswith("#"):
            symbols.add(line)
    return {release: frozenset(names) for release, names in releases.items()}


def python_dependencies(backend: str | None) -> dict[str, list[str]]:
    """The names that `python-depends` may hold, each with the modules that it brings."""
    tables = read_data("python")["depends"]
    return {**tables["general"], **tables.get(backend, {})}
