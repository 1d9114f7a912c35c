"""Which GPUs a binary holds code for, read from the containers that nvcc embeds.

`.nv_fatbin` has a container for each source file: a header, then entries of machine code or PTX. An entry's
own header is never compressed, and it names the architecture.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from hubkernels.binaries import elf
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.version import Version

_MAGIC = struct.pack("<IH", 0xBA55ED50, 1)
_CONTAINER = struct.Struct("<6xHQ")  # Size of the header, size of the entries.
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # Kind, size of the header, size of the code, architecture, flags.
_PTX, _MACHINE_CODE = 1, 2
_SUFFIX_FLAGS = {"a": 1 << 20, "f": 1 << 21}
_ROCM_TARGET = re.compile(rb"-amdgcn-amd-amdhsa--(gfx[0-9]{1,3}[0-9a-f])")


def read_architectures(binary: Path) -> list[Architecture]:
    """Every CUDA architecture that any source file of `binary` was compiled for, in order.

    PTX with no machine code beside it is "+PTX" too. Raises `elf.DamagedBinary`.
    """
    has_ptx: dict[tuple[Version, str], bool] = {}
    with elf.section(binary, ".nv_fatbin") as (image, place):
        for kind, number, flags in _entries(binary, image, place):
            if kind in (_PTX, _MACHINE_CODE):
                key = Version(*divmod(number, 10)), _suffix(flags)
                has_ptx[key] = has_ptx.get(key, False) or kind == _PTX
    return sorted(Architecture(*key, ptx) for key, ptx in has_ptx.items())


def read_rocm_architectures(binary: Path) -> list[str]:
    """Such as "gfx942", from the names in hipcc's bundles. A compressed bundle shows none."""
    with elf.section(binary, ".hip_fatbin") as (image, place):
        return sorted({name.decode() for name in _ROCM_TARGET.findall(image, place.start, place.stop)})


def _suffix(flags: int) -> str:
    for letter, flag in _SUFFIX_FLAGS.items():
        if flags & flag:
            return letter
    return ""


def _entries(binary: Path, image: mmap.mmap, place: range) -> Iterator[tuple[int, int, int]]:
    """The kind, architecture and flags of each entry. The linker pads between containers, so it searches."""
    position = place.start
    while (start := image.find(_MAGIC, position, place.stop)) >= 0:
        header_size, size = _CONTAINER.unpack_from(image, start)
        position, end = start + header_size, start + header_size + size
        if header_size < _CONTAINER.size or end > place.stop:
            raise elf.DamagedBinary(binary, "its GPU code is cut short")
        while position < end:
            kind, header_size, size, number, flags = _ENTRY.unpack_from(image, position)
            position += header_size + size
            if header_size < _ENTRY.size or position > end:
                raise elf.DamagedBinary(binary, "its GPU code is damaged")
            yield kind, number, flags
