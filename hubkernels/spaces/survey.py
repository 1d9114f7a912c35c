"""Finds out what each requirement of a Space is: a wheel, or a source that pip would have to build."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version as Release

from hubkernels.binaries.elf import LIBRARY_NAME, DamagedBinary
from hubkernels.binaries.wheel import WheelFacts, read_wheel
from hubkernels.errors import HubkernelsError, ProjectError, UsageError, explained
from hubkernels.progress import Progress
from hubkernels.sources.archives import check_hashes
from hubkernels.sources.downloads import Downloads
from hubkernels.sources.fetch import Fetched, fetch
from hubkernels.sources.index import Index, IndexFile, is_huge
from hubkernels.sources.metadata import Metadata, declared_metadata
from hubkernels.sources.package import DESCRIPTIONS, PackageFolder
from hubkernels.sources.requirement import Wanted, refuse_placeholders
from hubkernels.sources.requirements_file import Line
from hubkernels.sources.runtime import Runtime, find_runtime, is_firm
from hubkernels.sources.torch_requirement import TORCH_FAMILY
from hubkernels.spaces.checkout import PRE_REQUIREMENTS, Checkout
from hubkernels.spaces.comments import MARK, read_recipe, read_source
from hubkernels.spaces.recipe import Recipe
from hubkernels.targets.hardware import Hardware
from hubkernels.targets.version import Version

LOOKUPS_AT_ONCE = 8
# A wheel whose name and requirements have none of these is no extension for torch or for a GPU.
_FOR_TORCH_OR_GPU = re.compile(r"(?i)torch|cuda|nvidia|gpu|ninja|cu1[0-9]|[0-9]\+|-linux_")


@dataclass(eq=False)
class Package:
    """A line of the requirements, or else an extension in the Space's folders that no line names."""

    label: str
    wanted: Wanted
    line: Line | None = None
    wheel: WheelFacts | None = None
    fetched: Fetched | None = None
    failure: HubkernelsError | None = None  # Why it has neither.

    @property
    def needs_compiler(self) -> bool:
        return self.fetched is not None and self.fetched.source.needs_compiler

    @property
    def names(self) -> set[str]:
        """What it may be called. Only building a source tells its name for certain."""
        names = {self.wanted.name or Path(self.wanted.location).name.removesuffix(".git")}
        if self.fetched:
            names |= declared_names(self.fetched.source)
        return set(map(canonicalize_name, names))


@dataclass
class Survey:
    checkout: Checkout
    index: Index
    downloads: Path
    progress: Progress
    sources: ExitStack  # Keeps what was fetched.
    packages: list[Package] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # The Space's own extensions, named by a line or not.
    uploaded: dict[str, WheelFacts] = field(default_factory=dict)  # By URL. These need no download.
    _known: dict[Wanted, Package] = field(default_factory=dict)

    _sdists: dict[IndexFile, PackageFolder] = field(default_factory=dict)

    @cached_property
    def files(self) -> Downloads:
        return Downloads(self.index.session, self.downloads)

    def read(self, checkout: Checkout) -> None:
        """Looks at each line and folder. What it has looked at before is not fetched again."""
        self.checkout = checkout
        # A folder may have changed meanwhile.
        self._known = {wanted: known for wanted, known in self._known.items() if wanted.kind != "path"}
        lines = checkout.requirements.packages(checkout.python)
        named = [Package(checkout.label(line), wanted, line) for line, wanted in lines]
        with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
            self.packages = list(pool.map(self.look_at, named))
        # Where one line gives a package's URL, pip does not look for it on the index.
        by_url = {name for each in self.packages if each.wanted.kind != "index" for name in each.names}
        for number, package in enumerate(named):
            if package.wanted.kind == "index" and package.wanted.name in by_url:
                self.packages[number] = package
        self.folders = _extension_folders(checkout)
        self.packages += [self.look_at(package) for package in _unnamed(self)]
        self.progress.activity("")

    def look_at(self, package: Package) -> Package:
        wanted = package.wanted
        if wanted not in self._known:
            self.progress.activity(f"Looking at {wanted}")
            known = Package("", wanted)
            try:
                self._find(known)
            except HubkernelsError as error:
                known.failure = error
            self._known[wanted] = known
        return replace(self._known[wanted], label=package.label, line=package.line)

    def fetch(self, wanted: Wanted) -> Fetched:
        return self.sources.enter_context(fetch(wanted, self.index, self.progress, for_publishing=True))

    def sdist(self, file: IndexFile) -> PackageFolder:
        if file not in self._sdists:
            self._sdists[file] = self.fetch(file.wanted).source
        return self._sdists[file]

    def metadata_of(self, file: IndexFile) -> Metadata:
        if file.link.is_wheel:
            return self.files.metadata(file.wanted, is_beside=bool(file.link.dist_info_metadata))
        try:
            return declared_metadata(self.sdist(file))
        except (ProjectError, UsageError):  # It is no package that we know how to read.
            return Metadata()

    def installed_lines(self) -> list[Package]:
        """With those of torch's family. Where both files name a package, pip's later command decides."""
        requirements, python = self.checkout.requirements, self.checkout.python
        found = [each for each in self.packages if each.line]
        for line in requirements.lines:
            if line.wanted.name in TORCH_FAMILY and line.wanted.applies(python):
                found.append(Package("", line.wanted, line))
        early = {each for each in found if each.line and each.line.file.name == PRE_REQUIREMENTS}
        later = {each.wanted.name for each in found if each not in early} - {None}
        return [each for each in found if each not in early or each.wanted.name not in later]

    def recipe_of(self, package: Package) -> Recipe:
        with explained(f"{package.label}, after {MARK!r}: ", ""):
            return read_recipe(package.line, self.checkout.folder)

    def source_of(self, package: Package) -> Wanted | None:
        """What the wheel on a line of ours was built from."""
        if not package.line or not package.wanted.is_wheel:
            return None
        checkout = self.checkout
        with explained(f"{package.label}, after {MARK!r}: ", ""):
            source = read_source(package.line.comment, checkout.folder, checkout.variables)
        if not source:
            return None
        return checkout.requirements.constrained(
            replace(source, marker=package.wanted.marker), checkout.python
        )

    def runtime(
        self, hardware: Sequence[Hardware], named: Version | None = None, resolved: Release | None = None
    ) -> Runtime:
        """`named` replaces the Space's own choice of torch."""
        # pip would rather take another release of a package that is not pinned. Ours are built again.
        firm = [each for each in self.packages if is_firm(each.wanted) and not self.source_of(each)]
        wheels = [each.wheel for each in firm if each.wheel]
        return find_runtime(self.checkout.requirements, self.index, wheels, hardware, named, resolved)

    def lines_of(self, name: str) -> list[Line]:
        return self.checkout.requirements.lines_of(name, self.checkout.python)

    def _find(self, package: Package) -> None:
        """It gets no wheel if that cannot be installed there, or if there is no need to read it."""
        wanted = package.wanted
        refuse_placeholders(wanted.location)
        if wanted.kind == "path" and not Path(wanted.location).exists():
            raise ProjectError(f"{wanted} does not exist.", "Correct the line, or check out the submodules.")
        if wanted.location in self.uploaded:
            package.wheel = self.uploaded[wanted.location]
        elif not self.index.gives_wheel(wanted):
            package.fetched = self.fetch(wanted)
        elif self._may_matter(wanted) and (file := self.index.download_wheel(wanted, self.downloads)):
            check_hashes(file, wanted)
            wheel = read_wheel(file)
            for name, reason in wheel.damaged.items():
                raise DamagedBinary(Path(name), reason)
            package.wheel = wheel

    def _may_matter(self, wanted: Wanted) -> bool:
        """Whether a wheel may have code for torch or a GPU. Only then is it worth downloading."""
        if wanted.kind != "index":
            return True
        file = self.index.choose(wanted)
        if file.link.is_file or is_huge(str(wanted.name)):
            return file.link.is_file
        # A general library such as open3d may ship a plugin for torch, which the app need not load.
        needed = [each for each in self.metadata_of(file).requires or () if "extra" not in each]
        is_related = bool(_FOR_TORCH_OR_GPU.search(" ".join([file.link.filename, *needed])))
        if file.link.dist_info_metadata and not is_related:
            return False
        names = self.files.names(file.wanted)
        return any(name.endswith(".cu") or (is_related and LIBRARY_NAME.fullmatch(name)) for name in names)


@contextmanager
def open_survey(checkout: Checkout, progress: Progress) -> Iterator[Survey]:
    with tempfile.TemporaryDirectory(prefix="hubkernels-") as downloads, ExitStack() as sources:
        index = Index(checkout.python, checkout.requirements.index_options)
        survey = Survey(checkout, index, Path(downloads), progress, sources)
        survey.read(checkout)
        yield survey


def declared_names(source: PackageFolder) -> set[str]:
    """Its folder's name, and the first that each of its descriptions spells out."""
    return {source.path.name, declared_metadata(source).name} - {""}


def _extension_folders(checkout: Checkout) -> list[Path]:
    described = [folder for folder, names in checkout.walk() if set(DESCRIPTIONS) & set(names)]
    found = [folder for folder in described if PackageFolder(folder).needs_compiler]
    # What lies inside an extension is its third-party code, which its own build takes care of.
    outer = [folder for folder in found if folder != checkout.folder]
    return [folder for folder in found if not set(folder.parents) & set(outer)]


def _unnamed(survey: Survey) -> Iterator[Package]:
    """The extension folders that no line provides, from there or as a copy from elsewhere."""
    checkout = survey.checkout
    taken: set[str] = set()
    for line in checkout.requirements.lines:
        if line.wanted.kind == "path":  # Also one whose marker leaves it out on a Space.
            taken.add(line.wanted.location)
    for package in survey.packages:
        source = survey.source_of(package)
        if source:
            taken.add(source.location)
        if package.wanted.kind != "path" and not (source and source.kind == "path"):
            taken |= package.names
    for folder in survey.folders:
        names = set(map(canonicalize_name, declared_names(PackageFolder(folder))))
        if not taken & {str(folder), *names}:
            written = "." if folder == checkout.folder else f"./{checkout.relative(folder)}"
            yield Package(written, Wanted(written, "path", location=str(folder)))
