"""Reads facts from an ELF shared library, and judges none of them.

Everything but `section` comes from the dynamic segment, which is what the loader reads and no strip removes.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from hubkernels.errors import CheckError

MAGIC = b"\x7fELF"
LIBRARY_NAME = re.compile(r".+\.(so(\.[0-9]+)*|pyd|dll|dylib)")
_LOCAL, _WEAK, _UNIQUE = 0, 2, 10  # Bindings of a symbol.
_KINDS = {1: "object", 6: "tls_object"}  # Types of a symbol, as the assembler names them.
_ABSOLUTE = 0xFFF1  # The section of a symbol that only names a version.
_EXECUTABLE = 1  # A flag of a segment.


class DamagedBinary(CheckError):
    """A file is truncated, or is not the kind of binary that its name says."""

    def __init__(self, binary: Path, reason: str) -> None:
        super().__init__(f"{binary} cannot be read: {reason}.", "Build or download it again.")
        self.reason = reason


class Symbol(NamedTuple):
    name: str
    # Such as "GLIBC_2.17". It ties an import to one library, which can define a name in several versions.
    version: str | None
    kind: str  # "function", "object" or "tls_object"
    size: int
    binding: int
    section: int  # 0 if another library must define it.

    @property
    def weak(self) -> bool:
        """The library loads without it."""
        return self.binding == _WEAK


@dataclass(frozen=True)
class Library:
    machine: str  # As in variant names: "x86_64", "aarch64".
    soname: str  # The name under which the loader looks for it.
    needed: tuple[str, ...]
    search_paths: tuple[str, ...]  # RPATH and RUNPATH.
    versions: frozenset[str]  # All that it needs, whether or not a symbol has them.
    imports: tuple[Symbol, ...]
    definitions: tuple[Symbol, ...]  # All that a stub needs in order to stand in for it at link time.
    exports: frozenset[str]
    unique: tuple[str, ...]  # Exports that a process keeps one copy of, whichever library defines them.
    executable_stack: bool

    @property
    def links_torch(self) -> bool:
        return any(name.startswith(("libc10", "libtorch")) for name in self.needed)

    @property
    def uses_python(self) -> bool:
        """Weak symbols count, since the bridge's own symbols of Python are weak."""
        return any(each.name.startswith(("Py", "_Py")) for each in self.imports)


def read_library(binary: Path) -> Library:
    """Raises `DamagedBinary`."""
    with _open(binary) as (elf, image):
        tables = _Tables(binary, elf, image)
        symbols = list(tables.symbols())
        exports = [each for each in symbols if each.section and each.binding != _LOCAL]
        search_paths = []
        for joined in tables.strings("DT_RPATH") + tables.strings("DT_RUNPATH"):
            if joined:
                search_paths += joined.split(":")
        return Library(
            machine=_machine(elf),
            soname=next(iter(tables.strings("DT_SONAME")), binary.name),
            needed=tuple(tables.strings("DT_NEEDED")),
            search_paths=tuple(search_paths),
            versions=frozenset(tables.needed_versions().values()),
            imports=tuple(each for each in symbols if not each.section),
            definitions=tuple(each for each in exports if each.section != _ABSOLUTE),
            exports=frozenset(each.name for each in exports),
            unique=tuple(each.name for each in exports if each.binding == _UNIQUE),
            executable_stack=any(each["p_flags"] & _EXECUTABLE for each in elf.iter_segments("PT_GNU_STACK")),
        )


def machine_of(file: Path) -> str | None:
    """Of any ELF file, also a program or an object. None for any other file."""
    with suppress(DamagedBinary), _open(file) as (elf, _):
        return _machine(elf)
    return None


def _machine(elf: Any) -> str:
    return str(elf["e_machine"]).removeprefix("EM_").lower()


@contextmanager
def section(binary: Path, name: str) -> Iterator[tuple[mmap.mmap, range]]:
    """The mapped file and a section's place in it. With no section table, that can be anywhere."""
    with _open(binary) as (elf, image):
        if not elf.num_sections():
            yield image, range(len(image))
        elif found := elf.get_section_by_name(name):
            yield image, range(found["sh_offset"], found["sh_offset"] + found["sh_size"])
        else:
            yield image, range(0)


@contextmanager
def _open(binary: Path) -> Iterator[tuple[Any, mmap.mmap]]:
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
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
                yield elf, image
        except DamagedBinary:
            raise
        except Exception as error:  # pyelftools meets bad offsets with almost every kind of exception.
            raise DamagedBinary(binary, f"its tables are damaged ({type(error).__name__})") from error


class _Tables:
    """The dynamic segment's tables. Unpacked here, because pyelftools takes a millisecond a symbol."""

    _LONGEST_NAME = 1 << 16

    def __init__(self, binary: Path, elf: Any, image: mmap.mmap) -> None:
        dynamic = next(elf.iter_segments("PT_DYNAMIC"), None)
        if dynamic is None or elf["e_type"] != "ET_DYN" or elf.elfclass != 64:
            raise DamagedBinary(binary, "it is not a 64-bit shared library")
        self._elf = elf
        self._dynamic = dynamic
        self._image = image
        self._names = self._offset("DT_STRTAB")

    def strings(self, tag: str) -> list[str]:
        return [self._string(each["d_val"]) for each in self._dynamic.iter_tags(tag)]

    def needed_versions(self) -> dict[int, str]:
        """There is a record for each library, which leads to a record for each version needed of it."""
        versions = {}
        for position, (first,) in self._chain("8xII", self._offset("DT_VERNEED")):
            for _, (number, name) in self._chain("6xHII", position + first):
                versions[number] = self._string(name)
        return versions

    def defined_versions(self) -> dict[int, str]:
        versions = {}
        for position, (number, first) in self._chain("4xH6xII", self._offset("DT_VERDEF")):
            if number > 1:  # The first stands for the library itself, and so for no version.
                (name,) = self._unpack("I", position + first)
                versions[number] = self._string(name)
        return versions

    def symbols(self) -> Iterator[Symbol]:
        by_number = self.needed_versions() | self.defined_versions()
        table, versions = self._offset("DT_SYMTAB"), self._offset("DT_VERSYM")
        # The hash table gives the count too, except in a library that exports nothing.
        listed = next(self._elf.iter_sections("SHT_DYNSYM"), None)
        for index in range(1, (listed or self._dynamic).num_symbols()):
            name, info, home, size = self._unpack("IBxH8xQ", table + 24 * index)
            (number,) = self._unpack("H", versions + 2 * index) if versions else (0,)
            version = by_number.get(number & 0x7FFF)  # The top bit only hides the symbol from new links.
            yield Symbol(
                self._string(name), version, _KINDS.get(info & 0xF, "function"), size, info >> 4, home
            )

    def _chain(self, layout: str, position: int) -> Iterator[tuple[int, list[int]]]:
        """Records whose last field is the distance to the next."""
        while position:
            *fields, step = self._unpack(layout, position)
            yield position, fields
            position = position + step if step else 0

    def _offset(self, tag: str) -> int:
        address, offset = self._dynamic.get_table_offset(tag)
        if offset is None and (address or tag in ("DT_STRTAB", "DT_SYMTAB")):
            raise LookupError(tag)
        return offset or 0

    def _unpack(self, layout: str, position: int) -> tuple[int, ...]:
        return struct.unpack_from(("<" if self._elf.little_endian else ">") + layout, self._image, position)

    def _string(self, offset: int) -> str:
        start = self._names + offset
        end = self._image.find(b"\0", start, start + self._LONGEST_NAME)
        if end < 0:
            raise LookupError(offset)
        return self._image[start:end].decode(errors="replace")
