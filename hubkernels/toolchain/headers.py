"""The third-party libraries that extension packages include and do not bring, from data/headers.toml."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from hubkernels.paths import read_data
from hubkernels.progress import Progress
from hubkernels.toolchain.conda import install_lock
from hubkernels.toolchain.host import HostCompiler
from hubkernels.toolchain.store import installed


def install_headers(name: str, progress: Progress) -> tuple[Path, list[Path]]:
    """A prefix as CMake searches it, and the folders of headers in there."""
    table = read_data("headers")[name]

    def finish(root: Path) -> None:
        if "library" in table:
            shutil.rmtree(root / "lib", ignore_errors=True)

    root = install_lock(f"headers-{name}", progress, finish)
    return root, [root / folder for folder in table["folders"]]


def libraries_of(names: Iterable[str]) -> list[str]:
    """Those that go with these headers. At run time, torch's own copy of each is loaded."""
    tables = read_data("headers")
    return [tables[name]["library"] for name in names if "library" in tables[name]]


def system_library(file: str, compiler: HostCompiler) -> Path:
    """A prefix for linking against a library that only the users' machines have, such as libEGL.so.1."""

    def fill(root: Path, downloads: Path) -> None:
        (root / "lib").mkdir()
        linked = root / "lib" / re.sub(r"\.so[.0-9]*$", ".so", file)
        compiler.write_stub(linked, file)
        if linked.name != file:
            linked.with_name(file).symlink_to(linked.name)

    return installed("system-library", f"{file} {compiler.machine}", fill, Progress(), local=True)


def library_with_header(header: str) -> str | None:
    """The name for `--headers` that brings a header such as "glm/glm.hpp"."""
    for name, table in read_data("headers").items():
        if re.fullmatch(table["provides"], header):
            return name
    return None
