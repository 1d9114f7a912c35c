"""What a wheel needs of the machine, read from its name, its metadata and its binaries."""

import re
import tempfile
import zipfile
from dataclasses import dataclass, field
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from hubkernels.audit.binaries import LIBRARY_NAME
from hubkernels.audit.policy import TORCH_NAMESPACES
from hubkernels.audit.run_time import Extent, compiled_at_run_time
from hubkernels.audit.wheel import refuse_oversized
from hubkernels.audit.wheel_promise import read_tags
from hubkernels.binaries import elf
from hubkernels.binaries.cxx_names import namespace_of
from hubkernels.binaries.gpu_code import read_architectures
from hubkernels.errors import CheckError, HubkernelsError
from hubkernels.sources.runtime import admits, public
from hubkernels.sources.target_python import marker_holds
from hubkernels.targets.architecture import Architecture, merge_architectures
from hubkernels.targets.version import Version
from hubkernels.wheel.inputs import INPUTS_FILE, Inputs

_LFS_POINTER = b"version https://git-lfs"
_OF_INTEREST = re.compile(rb"libc10|libtorch|\.nv_fatbin")


@dataclass
class WheelFacts:
    file: Path
    name: str
    modules: set[str] = field(default_factory=set)  # The names that it makes importable.
    torch: SpecifierSet = field(default_factory=SpecifierSet)  # What its metadata asks for.
    built_for: Version | None = None  # The torch in its file's name.
    cxx_symbols: set[str] = field(default_factory=set)  # Those of torch. They tie it to one release.
    links_torch: bool = False
    cuda_majors: set[int] = field(default_factory=set)
    archs: list[Architecture] = field(default_factory=list)
    run_time: Extent = "nothing"  # What it compiles when it is used.
    inputs: Inputs | None = None  # What its build read, if it says so.

    def takes(self, torch: Version) -> bool:
        """As far as its name and its metadata tell."""
        if self.cxx_symbols and self.built_for not in (None, torch):
            return False
        return admits(self.torch, torch)

    def outlives(self, torch: Version) -> bool:
        return not self.cxx_symbols and not self.holds_torch_at(torch)

    def holds_torch_at(self, torch: Version) -> bool:
        """Whether its metadata keeps pip from the next release."""
        return not admits(self.torch, Version(torch.major, torch.minor + 1))


def read_wheel(file: Path, python: Version) -> WheelFacts:
    try:
        facts = WheelFacts(file, parse_wheel_filename(file.name)[0])
        _refuse_pointer(file)
        with zipfile.ZipFile(file) as archive:
            refuse_oversized(archive)
            _read_metadata(archive, facts, python)
            _read_binaries(archive, facts)
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            if not facts.archs:
                facts.run_time = compiled_at_run_time(sizes, archive.read)
    except (OSError, HubkernelsError):
        raise
    except Exception as error:  # zipfile, zlib and packaging each have their own.
        raise CheckError(f"{file.name} cannot be read as a wheel: {error}.") from None
    for name in sizes:
        top = name.partition("/")[0]
        if not top.endswith((".dist-info", ".data", ".libs")):
            facts.modules.add(top.partition(".")[0])
    label = read_tags(file.name)
    facts.built_for = label.framework_version
    if facts.links_torch and facts.archs and not facts.cuda_majors and label.backend_version:
        facts.cuda_majors.add(label.backend_version.major)  # Its CUDA runtime is linked statically.
    return facts


def _refuse_pointer(file: Path) -> None:
    with file.open("rb") as opened:
        if opened.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise CheckError(f"{file.name} is only git's pointer to a wheel: run `git lfs pull`.")


def _read_metadata(archive: zipfile.ZipFile, facts: WheelFacts, python: Version) -> None:
    names = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
    if not names:
        raise ValueError("it has no METADATA")
    if (record := names[0].replace("/METADATA", f"/{INPUTS_FILE}")) in archive.namelist():
        facts.inputs = Inputs.parse(archive.read(record))
    for line in BytesHeaderParser().parsebytes(archive.read(names[0])).get_all("Requires-Dist", []):
        if re.match(r"(?i)torch\s*[(<>=!~]", str(line)):
            wanted = Requirement(str(line))
            if marker_holds(wanted.marker, python):
                facts.torch &= public(wanted.specifier)


def _read_binaries(archive: zipfile.ZipFile, facts: WheelFacts) -> None:
    # A kernel's wheel packs variants for many torch releases, and loads the one that fits.
    variants = tuple(
        name.removesuffix("metadata.json")
        for name in archive.namelist()
        if re.fullmatch(r"[^/]+/build/[^/]+/metadata\.json", name)
    )
    with tempfile.TemporaryDirectory(prefix="hubkernels-") as folder:
        for name in filter(LIBRARY_NAME.fullmatch, archive.namelist()):
            content = archive.read(name)
            if not content.startswith(elf.MAGIC) or not _OF_INTEREST.search(content):
                continue
            binary = Path(folder, Path(name).name)
            binary.write_bytes(content)
            facts.archs = merge_architectures([*facts.archs, *read_architectures(binary)])
            if not name.startswith(variants):
                _add_library(elf.read_library(binary), facts)
            binary.unlink()


def _add_library(library: elf.Library, facts: WheelFacts) -> None:
    if not any(needed.startswith(("libc10", "libtorch")) for needed in library.needed):
        return
    facts.links_torch = True
    for needed in library.needed:
        if found := re.fullmatch(r"lib(?:cudart|cublas)\.so\.([0-9]+).*", needed):
            facts.cuda_majors.add(int(found[1]))
    for symbol in library.imports:
        if not symbol.weak and namespace_of(symbol.name) in TORCH_NAMESPACES:
            facts.cxx_symbols.add(symbol.name)
