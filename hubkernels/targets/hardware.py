"""The machines that `--for` names, from data/hardware.toml."""

from collections.abc import Sequence
from dataclasses import dataclass

from hubkernels.errors import UsageError
from hubkernels.options import Texts, words
from hubkernels.paths import read_data
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.processors import X86_64
from hubkernels.targets.version import Version, parse_versions
from hubkernels.text import suggest

EVERY = "spaces"


@dataclass(frozen=True)
class Hardware:
    name: str
    gpu: Version
    archs: tuple[Architecture, ...]  # What to build for it.
    # The versions that it offers. Empty if the user chooses.
    torch: tuple[Version, ...]
    cuda: tuple[Version, ...]
    python: tuple[Version, ...]
    torch_releases: tuple[str, ...] = ()  # The exact ones behind `torch`, such as "2.9.1".
    machine: str = X86_64

    @property
    def hosts_spaces(self) -> bool:
        return self.machine == X86_64


def find_hardware(texts: Texts) -> list[Hardware]:
    tables = read_data("hardware")
    names: list[str] = []
    of_spaces = [name for name, table in tables.items() if "machine" not in table]
    for name in map(str.lower, words(texts or None, "hardware")):
        if name not in (*tables, EVERY):
            raise UsageError(f"{name!r} is not hardware that we know.", suggest(name, [*tables, EVERY]))
        names += of_spaces if name == EVERY else [name]
    found = []
    for name in dict.fromkeys(names):
        table = tables[name]
        archs = tuple(map(Architecture.parse, [table["gpu"], *table.get("also-build", [])]))
        torch, cuda, python = (parse_versions(table.get(key, [])) for key in ("torch", "cuda", "python"))
        releases, machine = tuple(table.get("torch", ())), table.get("machine", X86_64)
        found.append(Hardware(name, archs[0].capability, archs, torch, cuda, python, releases, machine))
    return found


def torch_pin(torch: Version, hardware: Sequence[Hardware]) -> str:
    """The line of requirements.txt that keeps a Space on this torch, in a form that its hardware accepts."""
    for machine in hardware:
        for release in machine.torch_releases:
            if Version.parse(release) == torch:
                return f"torch=={release}"
    return f"torch=={torch}.*"
