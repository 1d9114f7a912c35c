"""The Python that pip installs into: a late release of one CPython on Linux, whatever the host is."""

from functools import cache

from packaging.markers import Marker
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

from hubkernels.targets.processors import X86_64
from hubkernels.targets.version import Version

PATCH_LEVEL = 12
_SYSTEMS = [
    *(f"manylinux_2_{minor}" for minor in range(36, 16, -1)),  # From the glibc of Debian 12 down.
    "manylinux2014",
    *(f"manylinux_2_{minor}" for minor in range(16, 4, -1)),
    *("manylinux2010", "manylinux1", "linux"),
]


def platforms(machine: str) -> list[str]:
    return [f"{system}_{machine}" for system in _SYSTEMS]


def marker_holds(marker: Marker | None, python: Version, machine: str = X86_64) -> bool:
    environment = {
        "python_version": str(python),
        "python_full_version": f"{python}.{PATCH_LEVEL}",
        "implementation_version": f"{python}.{PATCH_LEVEL}",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": machine,
        "platform_release": "6.1",
        "extra": "",
    }
    return marker is None or marker.evaluate(environment)


def installs_on(python: Version, wheel_name: str, machine: str = X86_64) -> bool:
    """As far as the wheel's tags tell."""
    return not _supported_tags(python, machine).isdisjoint(parse_wheel_filename(wheel_name)[3])


def may_install_on(python: Version, machine: str, file_name: str) -> bool:
    """A quick test, which rules out only wheels for another system or another Python."""
    if not file_name.endswith(".whl") or file_name.endswith("any.whl"):
        return True
    is_for_python = any(f"-{abi}-" in file_name for abi in (f"cp{python.compact}", "abi3", "none"))
    return is_for_python and machine in file_name and "linux" in file_name.replace("musllinux", "")


@cache
def _supported_tags(python: Version, machine: str) -> set[Tag]:
    own, tags = f"cp{python.compact}", platforms(machine)
    return {*cpython_tags(python, [own], tags), *compatible_tags(python, own, tags)}
