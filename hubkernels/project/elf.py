"""Reads facts from an ELF shared library, and judges none of them.

Everything but `section` comes from the dynamic segment, which is what the loader reads and no strip removes.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from hubkernels.errors import CheckError

MAGIC = b"\x7fELF"


class DamagedBinary(CheckError):
    """A file is truncated, or is not the kind of binary that its name says."""

    def __init__(self, binary: Path, reason: str) -> None:
        super().__init__(f"{binary} cannot be read: {reason}.", "Build or download it again.")
        self.reason = reason


@contextmanager
def section(binary: Path, name: str) -> Iterator[tuple[mmap.mmap, range]]:
    """The mapped file and a section's place in it. With no section table, that can be anywhere."""
    with _open(binary) as elf, mmap.mmap(elf.stream.fileno(), 0, access=mmap.ACCESS_READ) as image:
        if not elf.num_sections():
            yield image, range(len(image))
        elif found := elf.get_section_by_name(name):
            yield image, range(found["sh_offset"], found["sh_offset"] + found["sh_size"])
        else:
            yield image, range(0)


@contextmanager
def _open(binary: Path) -> Iterator[Any]:
    with binary.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise DamagedBinary(binary, "it is not an ELF file")
        try:
            elf = ELFFile(file)
            ends = [elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"]]
            if ends[0] <= elf.stream_len:
                ends += [segment["p_offset"] + segment["p_filesz"] for segment in elf.iter_segments()]
            if max(ends) > elf.stream_len:
                raise DamagedBinary(binary, f"it is truncated, at {elf.stream_len} of {max(ends)} bytes")
            yield elf
        except DamagedBinary:
            raise
        except Exception as error:  # pyelftools meets bad offsets with almost every kind of exception.
            raise DamagedBinary(binary, f"its tables are damaged ({type(error).__name__})") from error
