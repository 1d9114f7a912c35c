"""All that pip installs for a Space: its lines, the platform's own packages, and what those need."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version as Release

from hubkernels.errors import HubkernelsError
from hubkernels.sources.index import IndexFile
from hubkernels.sources.metadata import Metadata, declared_metadata
from hubkernels.sources.requirement import Wanted
from hubkernels.sources.resolver import Conflict, Resolver
from hubkernels.sources.runtime import is_beyond, stated_torch
from hubkernels.sources.target_python import marker_holds
from hubkernels.sources.torch_requirement import TORCH_FAMILY
from hubkernels.spaces.checkout import PREINSTALLED, Checkout
from hubkernels.spaces.survey import Package, Survey
from hubkernels.targets.hardware import Hardware

_MOST_ROUNDS = 12
_ANY = SpecifierSet()


@dataclass
class Resolution:
    releases: dict[str, Release] = field(default_factory=dict)
    files: dict[str, IndexFile] = field(default_factory=dict)  # Of the releases that come from the index.
    conflicts: list[Conflict] = field(default_factory=list)  # With any, the releases only come close.
    unknown: dict[str, str] = field(default_factory=dict)  # Why a package's own needs are not among them.
    left_out: list[str] = field(default_factory=list)  # The platform has these, and this machine's index not.
    platform: list[Requirement] = field(default_factory=list)  # What it installs besides the lines.
    failure: HubkernelsError | None = None  # Why there are no releases at all.

    @property
    def torch(self) -> Release | None:
        return None if self.conflicts else self.releases.get("torch")


def platform_requirements(checkout: Checkout, hardware: Sequence[Hardware]) -> list[Requirement]:
    """What the platform adds to the pip command that installs requirements.txt."""
    version = f"=={checkout.sdk_version}" if checkout.sdk_version else ""
    if checkout.setting("sdk", "gradio") == "streamlit":
        texts = [f"streamlit{version}"]
    else:
        texts = [f"gradio[oauth,mcp]{version}", "uvicorn>=0.14.0", "websockets>=10.4", "spaces"]
    for releases in (each.torch_releases for each in hardware if each.torch_releases):
        if not is_beyond(stated_torch(checkout.requirements, checkout.python), releases):
            texts.append(f"torch<={releases[-1]}")
    return list(map(Requirement, [*texts, *sorted(PREINSTALLED)]))


class SpaceResolver:
    def __init__(self, survey: Survey, hardware: Sequence[Hardware]) -> None:
        self.survey, self.checkout = survey, survey.checkout
        self.lines: list[Requirement] = []
        self.sources: dict[str, dict[object, str]] = {}  # Of each fixed package.
        # Each of its absent packages has a finding of its own, or is among `left_out`.
        self.resolver = Resolver(survey.index, survey.metadata_of)
        self.found = Resolution(platform=platform_requirements(self.checkout, hardware))

    def resolution(self) -> Resolution:
        """After a conflict it asks for less, to find the other conflicts and most of the modules."""
        try:
            self.read()
            self._resolve()
        except HubkernelsError as error:
            self.found.failure = error
        self.survey.progress.activity("")
        return self.found

    def read(self) -> None:
        """Gathers what pip is asked for."""
        survey, requirements, python = self.survey, self.checkout.requirements, self.checkout.python
        resolver, fixed, found = self.resolver, self.resolver.fixed, self.found
        survey.progress.activity("Resolving the requirements")
        for package in survey.installed_lines():
            self._add(package)
        for line in requirements.constraints:
            if line.wanted.kind == "index" and line.wanted.applies(python):
                resolver.constraints.append(_requirement(str(line.wanted.name), line.wanted))
        # With no index of the Space's own, the platform uses PyPI, which has these even if a mirror does not.
        if not any(each.startswith(("--index-url", "--no-index")) for each in requirements.index_options):
            expected = {*(each.name for each in found.platform), *TORCH_FAMILY} - set(fixed)
            named = dict.fromkeys(each.name for each in (*self.lines, *found.platform))
            found.left_out = [name for name in named if name in expected and survey.index.lacks(name)]
            found.platform = [each for each in found.platform if each.name not in found.left_out]
        by_url = {canonicalize_name(each.name) for own in fixed.values() for each in self._urls_in(own)}
        resolver.absent |= {*found.left_out, *filter(survey.index.lacks, PREINSTALLED), *by_url} - set(fixed)

    def _add(self, package: Package) -> None:
        wanted = package.wanted
        metadata = self._metadata(package)
        name = canonicalize_name(wanted.name or (metadata and metadata.name) or min(package.names))
        if package.failure or (wanted.kind != "index" and not metadata):
            self.resolver.absent.add(name)
        elif _is_name(name):
            if metadata:
                self.resolver.fixed[name] = metadata
                self.sources.setdefault(name, {})[wanted.location, wanted.revision] = str(wanted)
            self.lines.append(_requirement(name, wanted))

    def _metadata(self, package: Package) -> Metadata | None:
        """Of a package that does not come from the index."""
        wanted = package.wanted
        if wanted.kind == "index" or package.failure:
            return None
        if package.fetched:
            return declared_metadata(package.fetched.source)
        if not wanted.is_wheel or not (package.wheel or wanted.name in TORCH_FAMILY):
            return None
        if package.wheel:
            wanted = replace(wanted, kind="path", location=str(package.wheel.file))
        found = self.survey.files.metadata(wanted)
        if self.survey.source_of(package):  # `space` builds its own wheels again for another torch.
            requires = ("torch" if _name_in(each) == "torch" else each for each in found.requires or ())
            return replace(found, requires=tuple(requires))
        return found

    def _resolve(self) -> None:
        resolver, found = self.resolver, self.found
        for name, sources in self.sources.items():
            if len(sources) > 1:
                found.conflicts.append(Conflict(f"{' and '.join(sources.values())} are both {name}.", {name}))
        resolver.replaced = {name: _ANY for name, each in resolver.fixed.items() if not each.version}
        for _ in range(_MOST_ROUNDS):
            try:
                found.releases = resolver.resolve([*self.lines, *found.platform])
            except Conflict as conflict:
                kept = [each for each in found.platform if each.name not in conflict.names & PREINSTALLED]
                if kept != found.platform:  # pip only warns when it breaks one of those.
                    found.platform = kept
                    continue
                if conflict.names - resolver.loose or not found.conflicts:
                    found.conflicts.append(conflict)
                if conflict.names <= resolver.loose:
                    resolver.replaced |= dict.fromkeys(conflict.names, _ANY)
                resolver.loose |= conflict.names
                resolver.absent |= {name for name in conflict.names if resolver.offered.get(name) == {}}
            else:
                break
        for name, release in found.releases.items():
            if name not in resolver.fixed:
                found.files[name] = resolver.offered[name][release]
            metadata = resolver.fixed.get(name) or self.survey.metadata_of(found.files[name])
            if metadata.requires is None:
                found.unknown[name] = "only running its build would tell what it needs"
            for needed in self._urls_in(metadata):
                if canonicalize_name(needed.name) not in resolver.fixed:
                    found.unknown[name] = f"it needs {needed}, which we did not follow"

    def _urls_in(self, metadata: Metadata) -> Iterator[Requirement]:
        for needed in (
            Requirement(text) for text in metadata.requires or () if "@" in text and _name_in(text)
        ):
            if needed.url and marker_holds(needed.marker, self.checkout.python):
                yield needed


def _requirement(name: str, wanted: Wanted) -> Requirement:
    requirement = Requirement(name)
    requirement.extras, requirement.specifier = set(filter(_is_name, wanted.extras)), wanted.specifier
    return requirement


def _name_in(text: str) -> str:
    with suppress(InvalidRequirement):
        return canonicalize_name(Requirement(text).name)
    return ""


def _is_name(text: str) -> bool:
    return _name_in(text) == canonicalize_name(text) != ""
