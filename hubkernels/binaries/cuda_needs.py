"""What a binary needs of its user's CUDA: the driver, and the libraries that came with torch.

A binary with a static CUDA runtime takes only streams and pointers from torch, so it runs beside any CUDA
whose driver can load its code.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from hubkernels.binaries import elf
from hubkernels.binaries.cxx_names import readable
from hubkernels.binaries.gpu_code import read_architectures, read_ptx_toolkit, read_toolkit_major
from hubkernels.paths import read_data
from hubkernels.targets.matrix import LIBRARIES, load_matrix
from hubkernels.targets.version import Version
from hubkernels.text import abridged, listed

_FILE = re.compile(rf"lib(?:{LIBRARIES}|cudart)[\w-]*\.so(?:\.[0-9]+)?")
# A function of those libraries, or the one by which torch hands out its own cuBLAS handle.
_FUNCTION = re.compile(rf"(?:{LIBRARIES})[A-Z]\w+|torch_get_current_cuda_blas_handle\w*")
# What dlopen or dlsym could be given. A name that only starts a message is followed by more text.
_NAME_IN_TEXT = re.compile(rf"({_FILE.pattern})|\b({_FUNCTION.pattern})\0".encode())
# The CUDA runtime, if it is not linked in, and torch's C++ classes, which hold the types of torch's CUDA.
_FROM_TORCHS_CUDA = re.compile(r"(__)?cuda[A-Z]|__nvJitLink|_ZN?K?(2at|3c10)4cuda")


def cuda_ties(binary: Path) -> list[str]:
    """The libraries that tie it to the major version of its toolkit, whether listed or opened at run time.

    If it names no such file, these are the functions that it takes from one. Raises `elf.DamagedBinary`.
    """
    library = elf.read_library(binary)
    files = set(filter(_FILE.match, library.needed))
    imported = [each.name for each in library.imports]
    functions = {name for name in imported if _FUNCTION.fullmatch(name) or _FROM_TORCHS_CUDA.match(name)}
    with elf.section(binary, ".rodata") as (image, place):
        for file, function in _NAME_IN_TEXT.findall(image, place.start, place.stop):
            (files if file else functions).add((file or function).decode())
    return sorted(files or map(readable, functions))


def cuda_faults(binary: Path, cuda: Version) -> Iterator[str]:
    """Why it would fail some user who has a torch for `cuda`, and a driver that is no newer.

    Each reason reads after the binary's name. Raises `elf.DamagedBinary`.
    """
    matrix, library = load_matrix(), elf.read_library(binary)
    major, ties = read_toolkit_major(binary) or cuda.major, cuda_ties(binary)
    if major > max(cuda.major, 12):
        yield f"holds GPU code of CUDA {major}, which a driver for CUDA {cuda} cannot load"
        return
    if ties and cuda.major >= 12 and cuda.major not in (_majors_of(ties) or {major}):
        yield f"uses {abridged(ties)} of another CUDA than {cuda.major}"
    for toolkit in matrix.toolkits.values():
        new = [each.name for each in library.imports if each.name.startswith(toolkit.new_functions)]
        if new and toolkit.version > cuda:
            yield f"calls {abridged(new)}, which CUDA has only from {toolkit.version} on"
    if ptx := read_ptx_toolkit(binary):
        archs = read_architectures(binary)
        if gpus := matrix.gpus_with_older_drivers(archs, library.machine, toolkit=ptx, cuda=cuda):
            yield f"has only PTX of CUDA {ptx} for {listed(gpus)}, which a driver for CUDA {cuda} cannot read"


def _majors_of(files: list[str]) -> set[int]:
    """The versions of CUDA that these names belong to. Some libraries have one name in all versions."""
    tables = read_data("libraries")
    majors = {toolkit.major for toolkit in load_matrix().toolkits}
    return {major for major in majors if not tables[f"cuda{major}"].keys().isdisjoint(files)}
