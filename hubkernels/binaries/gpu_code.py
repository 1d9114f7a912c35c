"""Which GPUs a binary holds code for, read from the containers that nvcc embeds.

`.nv_fatbin` has a container for each source file: a header, then entries of machine code or PTX. An entry's
own header is never compressed, and it names the architecture.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hubkernels.binaries import elf
from hubkernels.targets.architecture import Architecture, merge_architectures
from hubkernels.targets.version import Version

_MAGIC = struct.pack("<IH", 0xBA55ED50, 1)
_CONTAINER = struct.Struct("<6xHQ")  # Size of the header, size of the entries.
# Kind, size of the header, size of the code, the minor and major version of its format, architecture, flags.
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_PTX, _MACHINE_CODE = 1, 2
_SUFFIX_FLAGS = {"a": 1 << 20, "f": 1 << 21}
_ROCM_TARGET = re.compile(rb"-amdgcn-amd-amdhsa--(gfx[0-9]{1,3}[0-9a-f])")
# Machine code has this format from CUDA 13 on, and before that only for Blackwell.
_NEW_FORMAT, _BLACKWELL = Version(1, 8), Version(10, 0)


class _Entry(NamedTuple):
    arch: Architecture  # With `ptx`, the entry is PTX alone.
    format: Version


def read_architectures(binary: Path) -> list[Architecture]:
    """Every CUDA architecture that any source file of `binary` was compiled for, in order.

    PTX with no machine code beside it is "+PTX" too. Raises `elf.DamagedBinary`.
    """
    return merge_architectures(entry.arch for entry in _read_entries(binary))


def read_ptx_toolkit(binary: Path) -> Version | None:
    """The oldest CUDA whose driver reads all its PTX. None if it has no PTX."""
    newest = max((entry.format for entry in _read_entries(binary) if entry.arch.ptx), default=None)
    if newest is None:
        return None
    # PTX 7.0 came with CUDA 11.0, and the two have kept step, except that CUDA 12.6 brought no new PTX.
    skipped = Version(8, 5) < newest < Version(9, 0)
    return Version(newest.major + 4, newest.minor + skipped)


def read_toolkit_major(binary: Path) -> int | None:
    """The major version of the CUDA that compiled it, where 12 stands for older ones too.

    None if it has no GPU code, or only machine code for Blackwell, which does not tell.
    """
    majors = []
    for arch, version in _read_entries(binary):
        if arch.ptx:
            majors.append(max(12, version.major + 4))
        elif arch.capability < _BLACKWELL:
            majors.append(13 if version >= _NEW_FORMAT else 12)
    return max(majors, default=None)


def read_rocm_architectures(binary: Path) -> list[str]:
    """Such as "gfx942", from the names in hipcc's bundles. A compressed bundle shows none."""
    with elf.section(binary, ".hip_fatbin") as (image, place):
        return sorted({name.decode() for name in _ROCM_TARGET.findall(image, place.start, place.stop)})


def _suffix(flags: int) -> str:
    for letter, flag in _SUFFIX_FLAGS.items():
        if flags & flag:
            return letter
    return ""


def _read_entries(binary: Path) -> Iterator[_Entry]:
    """The linker pads between containers, so it searches for each."""
    with elf.section(binary, ".nv_fatbin") as (image, place):
        position = place.start
        while (start := image.find(_MAGIC, position, place.stop)) >= 0:
            header_size, size = _CONTAINER.unpack_from(image, start)
            position, end = start + header_size, start + header_size + size
            if header_size < _CONTAINER.size or end > place.stop:
                raise elf.DamagedBinary(binary, "its GPU code is cut short")
            while position < end:
                kind, header_size, size, minor, major, number, flags = _ENTRY.unpack_from(image, position)
                position += header_size + size
                if header_size < _ENTRY.size or position > end:
                    raise elf.DamagedBinary(binary, "its GPU code is damaged")
                if kind in (_PTX, _MACHINE_CODE):
                    arch = Architecture(Version(*divmod(number, 10)), _suffix(flags), ptx=kind == _PTX)
                    yield _Entry(arch, Version(major, minor))
