"""The Python that pip installs into: a late release of one CPython on x86_64 Linux, on any host."""

from functools import cache

from packaging.markers import Marker
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

from hubkernels.targets.version import Version

PATCH_LEVEL = 12
PLATFORMS = [
    *(f"manylinux_2_{minor}_x86_64" for minor in range(36, 16, -1)),  # From the glibc of Debian 12 down.
    "manylinux2014_x86_64",
    *(f"manylinux_2_{minor}_x86_64" for minor in range(16, 4, -1)),
    *("manylinux2010_x86_64", "manylinux1_x86_64", "linux_x86_64"),
]


def marker_holds(marker: Marker | None, python: Version) -> bool:
    environment = {
        "python_version": str(python),
        "python_full_version": f"{python}.{PATCH_LEVEL}",
        "implementation_version": f"{python}.{PATCH_LEVEL}",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": "x86_64",
        "platform_release": "6.1",
        "extra": "",
    }
    return marker is None or marker.evaluate(environment)


def installs_on(python: Version, wheel_name: str) -> bool:
    """As far as the wheel's tags tell."""
    return not _supported_tags(python).isdisjoint(parse_wheel_filename(wheel_name)[3])


@cache
def _supported_tags(python: Version) -> set[Tag]:
    own = f"cp{python.compact}"
    return {*cpython_tags(python, [own], PLATFORMS), *compatible_tags(python, own, PLATFORMS)}
