"""What a wheel needs of a machine, read from its name, its metadata and its binaries.

`check`, `wheel` and `space` all judge these same facts, each by its own rules.
"""

import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.parser import BytesHeaderParser
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import parse_wheel_filename

from hubkernels.binaries import elf
from hubkernels.binaries.cuda_needs import cuda_ties
from hubkernels.binaries.cxx_names import is_torchs_cxx
from hubkernels.binaries.gpu_code import read_architectures, read_toolkit_major
from hubkernels.binaries.run_time import Extent, compiled_at_run_time
from hubkernels.errors import CheckError
from hubkernels.targets.architecture import Architecture, merge_architectures
from hubkernels.targets.version import Version

_LARGEST, _MOST_FILES = 8 << 30, 100_000  # Unpacked.
_LFS_POINTER = b"version https://git-lfs"
_USES_TORCH_OR_GPU = re.compile(rb"libc10|libtorch|\.nv_fatbin")


@dataclass
class WheelFacts:
    file: Path
    name: str
    # What its local version says, such as "cu130torch2.11". That is the custom for naming a build.
    named_torch: Version | None
    named_cuda: Version | None
    modules: set[str] = field(default_factory=set)  # As `modules_in` gives them.
    requirements: list[Requirement] = field(default_factory=list)
    invalid_requirements: list[str] = field(default_factory=list)
    system_libraries: tuple[str, ...] = ()  # What it says that the machine must have.
    records: dict[str, bytes] = field(default_factory=dict)  # The JSON files beside its METADATA, by name.
    # A kernel's wheel packs variants for many releases of torch in PACKAGE/build/, and loads one of them.
    variants: tuple[str, ...] = ()  # Their folders, each with a final slash.
    libraries: dict[str, elf.Library] = field(default_factory=dict)  # By path, with those of the variants.
    damaged: dict[str, str] = field(default_factory=dict)  # Why each other library cannot be read.
    archs: list[Architecture] = field(default_factory=list)
    cuda_ties: set[str] = field(default_factory=set)  # What its own libraries take from torch's CUDA.
    toolkit_major: int = 0  # Of the newest CUDA that has compiled one of them, as far as its GPU code tells.
    run_time: Extent = "nothing"  # What it compiles when it is used.

    @property
    def own_libraries(self) -> dict[str, elf.Library]:
        return {name: each for name, each in self.libraries.items() if not name.startswith(self.variants)}

    @property
    def needed(self) -> set[str]:
        return {name for library in self.own_libraries.values() for name in library.needed}

    @property
    def imports(self) -> set[str]:
        """The symbols that it cannot load without."""
        return {
            each.name for library in self.own_libraries.values() for each in library.imports if not each.weak
        }

    @property
    def cxx_symbols(self) -> set[str]:
        """Those of torch. They tie it to one release."""
        return set(filter(is_torchs_cxx, self.imports))

    @property
    def links_torch(self) -> bool:
        return any(library.links_torch for library in self.own_libraries.values())

    @property
    def cuda_majors(self) -> set[int]:
        """Those that it is tied to. Code from CUDA 12 that takes nothing from torch's CUDA has none."""
        linked = set(map(int, re.findall(r"lib(?:cudart|cublas)\.so\.([0-9]+)", " ".join(self.needed))))
        if linked or not self.archs:
            return linked
        if self.named_cuda:
            return {self.named_cuda.major}
        return (
            {self.toolkit_major}
            if self.toolkit_major > 12 or (self.toolkit_major and self.cuda_ties)
            else set()
        )


def read_wheel(file: Path, unpacked: Path | None = None) -> WheelFacts:
    """Without the folder that it is `unpacked` in, libraries that use neither torch nor a GPU are skipped."""
    with file.open("rb") as opened:
        if opened.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise CheckError(f"{file.name} is only git's pointer to a wheel: run `git lfs pull`.")
    try:
        with zipfile.ZipFile(file) as archive:
            refuse_oversized(archive)
            return _read(file, archive, unpacked)
    except OSError:
        raise
    except Exception as error:  # zipfile, zlib and packaging each have their own.
        raise CheckError(f"{file.name} cannot be read as a wheel: {error}.") from None


def modules_in(names: Iterable[str]) -> set[str]:
    """The top-level modules among a wheel's files. A namespace gives its members, as in google.protobuf."""
    inside = [re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", name) for name in names]
    if any(name.endswith(".pth") for name in inside):  # It may put a folder of the wheel on the path.
        inside += [name.partition("/")[2] for name in inside]
    paths = [name.split("/") for name in inside if name.endswith((".py", ".so", ".pyc"))]
    regular = {path[0].partition(".")[0] for path in paths if path[1:] in ([], ["__init__.py"])}
    members = {
        f"{path[0]}.{path[1].partition('.')[0]}" for path in paths if path[1:] and path[0] not in regular
    }
    return regular | members


def refuse_oversized(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    if len(members) > _MOST_FILES or sum(member.file_size for member in members) > _LARGEST:
        raise ValueError(f"it holds more than {_MOST_FILES} files or {_LARGEST >> 30} GB")


def _read(file: Path, archive: zipfile.ZipFile, unpacked: Path | None) -> WheelFacts:
    name, version, _, _ = parse_wheel_filename(file.name)
    torch = re.search(r"torch([0-9]\.[0-9]{1,2})", version.local or "")
    cuda = re.search(r"cu([0-9]{2})([0-9]?)", version.local or "")
    facts = WheelFacts(
        file,
        name,
        named_torch=Version.parse(torch[1]) if torch else None,
        named_cuda=Version(int(cuda[1]), int(cuda[2] or 0)) if cuda else None,
    )
    _read_metadata(archive, facts)
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    facts.modules = modules_in(sizes)
    for path in sizes:
        if path.startswith("/") or ".." in path.split("/"):
            raise ValueError(f"its member {path} lies outside it")
        if record := re.fullmatch(r"[^/]+\.dist-info/([^/]+\.json)", path):
            facts.records[record[1]] = archive.read(path)
        if variant := re.fullmatch(r"([^/]+/build/[^/]+/)metadata\.json", path):
            facts.variants += (variant[1],)
    for path in filter(elf.LIBRARY_NAME.fullmatch, sorted(sizes)):
        if unpacked:
            _read_library(path, unpacked / path, facts)
        elif _USES_TORCH_OR_GPU.search(content := archive.read(path)) and content.startswith(elf.MAGIC):
            with TemporaryDirectory(prefix="hubkernels-") as folder:
                Path(folder, "library").write_bytes(content)
                _read_library(path, Path(folder, "library"), facts)
    if not facts.archs:
        facts.run_time = compiled_at_run_time(sizes, archive.read)
    return facts


def _read_metadata(archive: zipfile.ZipFile, facts: WheelFacts) -> None:
    names = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
    if not names:
        raise ValueError("it has no METADATA")
    metadata = BytesHeaderParser().parsebytes(archive.read(names[0]))
    facts.system_libraries = tuple(map(str, metadata.get_all("Requires-External", [])))
    for line in map(str, metadata.get_all("Requires-Dist", [])):
        try:
            facts.requirements.append(Requirement(line))
        except InvalidRequirement:
            facts.invalid_requirements.append(line)


def _read_library(path: str, binary: Path, facts: WheelFacts) -> None:
    try:
        library, archs = elf.read_library(binary), read_architectures(binary)
    except elf.DamagedBinary as error:
        facts.damaged[path] = error.reason
    else:
        facts.libraries[path] = library
        facts.archs = merge_architectures([*facts.archs, *archs])
        if not path.startswith(facts.variants):
            facts.cuda_ties.update(cuda_ties(binary))
            facts.toolkit_major = max(facts.toolkit_major, read_toolkit_major(binary) or 0)
