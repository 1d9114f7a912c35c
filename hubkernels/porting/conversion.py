"""Builds a package's wheels, and writes the kernel project that holds them as variants."""

import json
import re
import shutil
from dataclasses import dataclass, replace
from email import message_from_bytes
from email.message import Message
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.specifiers import SpecifierSet

from hubkernels.binaries.wheel import WheelFacts
from hubkernels.compile.workspace import write_files
from hubkernels.errors import ProjectError
from hubkernels.porting.layout import Files, Layout, foreign_imports, public_modules
from hubkernels.porting.stubs import CompiledApi, read_compiled_api, sources_of_operators
from hubkernels.porting.suitability import (
    has_own_licence,
    imports_from_cxx,
    licence_in,
    no_licence,
    notices_of,
)
from hubkernels.porting.variants import possible_variants, serves, write_metadata
from hubkernels.progress import SILENT
from hubkernels.project.manifest import check_name
from hubkernels.release.layout import files_below
from hubkernels.release.ported import Ported
from hubkernels.sources.archives import unpack_zip
from hubkernels.sources.fetch import Origin
from hubkernels.sources.package import PackageFolder, Source
from hubkernels.sources.source_files import SourceFiles
from hubkernels.sources.torch_requirement import admits, admitted_series, required_torch
from hubkernels.targets.extension import Target
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.wheel.abi import OLDEST_TORCH, Obstacle, widest
from hubkernels.wheel.backend import built_twin
from hubkernels.wheel.building import BuiltWheel, Order, package_target
from hubkernels.wheel.cross import twin_of
from hubkernels.wheel.inputs import INPUTS_FILE, Inputs
from hubkernels.wheel.trial import Module, module_name

# The Hub's oldest Python. The second gives each kernel bound classes of its own, so two versions load.
_HUB_FLAGS = ("-DPy_LIMITED_API=0x03090000", "-DHUBKERNELS_PYBIND_SCOPE_BY_PACKAGE")


@dataclass(frozen=True)
class Conversion:
    source: Source
    origin: Origin
    order: Order
    module: str | None
    version: int
    licence: str | None
    is_for_release: bool
    others: Files  # What the project gets besides the code and its notices: cases and tests.
    wheel_command: str

    def write(self, root: Path, scratch: Path) -> None:
        """Fills the empty folder `root`."""
        for machine in self.order.settings.all_machines:
            for_machine = replace(self, order=self._order_for(machine, scratch))
            for built, wheel in for_machine._wheels():
                with TemporaryDirectory(dir=scratch) as unpacked:
                    unpack_zip(wheel.file, Path(unpacked))
                    for_machine._add_variants(root, Path(unpacked), built, wheel)
            if not any(root.glob(f"build/*-{machine}-linux")):
                raise self._refusal("its binaries serve none of the Hub's variants")
        write_files(root, self.others)

    def _order_for(self, machine: str, out: Path) -> Order:
        settings = self.order.settings.on(machine)
        settings = replace(settings, archs=tuple(settings.all_archs))  # A variant needs more than a wheel.
        settings = replace(settings, cxx_flags=(*settings.cxx_flags, *_HUB_FLAGS))
        settings = replace(settings, cuda_flags=(*settings.cuda_flags, *_HUB_FLAGS))
        return replace(self.order, out=out, settings=settings, needs_one_binary=True)

    def _wheels(self) -> list[tuple[BuiltWheel, WheelFacts]]:
        try:
            wheels = self.order.package(self.source, self.origin)
        except Obstacle as obstacle:
            if obstacle.gaps or obstacle.suspects == {"bridge"}:
                tie = "one release of torch" if "bridge" in obstacle.suspects else "one Python"
                raise self._refusal(f"it needs {tie}, since {obstacle.reason}") from None
            if obstacle.suspects & {"limited API", "bridge"}:
                remedy = f"If `{self.wheel_command}` builds it, it needs one Python or one torch."
                obstacle.reword(obstacle.cause, f"{obstacle.remedy}\n{remedy}")
            raise
        for built, _ in wheels:
            if built.python:
                raise self._refusal("it needs one Python, for the reason above")
        return wheels

    def _add_variants(self, root: Path, unpacked: Path, built: BuiltWheel, wheel: WheelFacts) -> None:
        (info,) = unpacked.glob("*.dist-info")
        metadata = message_from_bytes((info / "METADATA").read_bytes())
        notices = self._notices(unpacked, wheel)
        write_files(root, notices)
        general = self._general(metadata, notices)
        own_name = str(general["name"]).replace("-", "_")
        files = {name: file.read_bytes() for name, file in files_below(unpacked).items()}
        binaries = {name: path for path in wheel.libraries if (name := module_name(path, wheel))}
        only = (
            f"{self.source.module}.{self.source.module}"
            if isinstance(self.source, SourceFiles)
            else self.module
        )
        layout = Layout.of(files, binaries, wheel.name, only)

        target = package_target(self.source, self.order.settings, SILENT)
        tied_to = Version.parse(built.cuda) if built.cuda else None
        target = widest("stable", self.source, target, SILENT, keeps_toolkit=self.order.keeps_toolkit)
        target = replace(target, cuda=tied_to or target.cuda, archs=tuple(wheel.archs) or target.archs)
        libraries = [] if only else [path for path in wheel.libraries if path not in binaries.values()]
        others = sources_of_operators(unpacked, layout.homes, libraries)
        api = self._compiled_api(unpacked, layout, others, target)
        package = layout.package(files, api.stubs)
        python = SpecifierSet(metadata["Requires-Python"] or "")
        facts = Ported(
            summary="" if metadata["Summary"] in (None, "UNKNOWN") else str(metadata["Summary"]),
            origin=public_name(self.origin) if self.source.top else "",
            commit=self.origin.commit if self.source.top else "",
            patched=bool(self.order.settings.patch),
            names={top: ".".join(home) for top, home in layout.homes.items()},
            compiled=list(layout.binaries),
            imports=sorted(foreign_imports(package)),
            operators=api.operators,
            lookups=[
                *layout.lookups(files, wheel.name),
                *imports_from_cxx(self.source, [*layout.homes, *binaries]),
            ],
            modules=public_modules(package),
            python="" if all(f"{each}.99" in python for each in load_matrix().pythons) else str(python),
            local=not self.is_for_release,
        )

        folder = root / "torch-ext" / own_name  # A kernel project has its package there.
        shutil.rmtree(folder, ignore_errors=True)
        write_files(folder, package)
        for variant in possible_variants(self._oldest_torch(wheel, target), target.machine):
            place = root / "build" / variant.name
            if not place.exists() and serves(folder, variant, tied_to):
                write_metadata(shutil.copytree(folder, place), variant, general, facts)
        lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in general.items()]
        (root / "build.toml").write_text("\n".join(["[general]", *lines, "backends = []", ""]), "utf-8")
        shutil.copytree(info, root / info.name, dirs_exist_ok=True)  # It records what the build has read.

    def _compiled_api(
        self, unpacked: Path, layout: Layout, others: list[Module], target: Target
    ) -> CompiledApi:
        progress, purpose = self.order.progress, "to read its functions for the card and the version guard"
        if not target.is_cross:
            return read_compiled_api(unpacked, layout.binaries, others, target, progress)
        with built_twin(self.source, target, self.order.settings, progress, purpose) as (folder, _):
            return read_compiled_api(folder, layout.binaries, others, twin_of(target), progress)

    def _notices(self, unpacked: Path, wheel: WheelFacts) -> Files:
        if not isinstance(self.source, PackageFolder):
            return {}
        packed = tuple(f"/{name}" for name in files_below(unpacked) if "/" in name and not self.module)
        folders = [str(Path(name).parent) for name in self.source.files if f"/{name}".endswith(packed)]
        return notices_of(self.source, [*folders, *Inputs.parse(wheel.records[INPUTS_FILE]).folders])

    def _general(self, metadata: Message, notices: Files) -> dict[str, object]:
        licence = self.licence or licence_in(metadata) or ("other" if has_own_licence(notices) else None)
        if not licence and self.is_for_release and self.source.top:
            raise no_licence(self.source.name)
        name = re.sub(r"[^a-z0-9]+", "-", metadata["Name"].lower()).strip("-")
        name = check_name(name if re.match(r"[a-z].", name) else f"kernel-{name}")
        return {"name": name, "version": self.version, "license": licence or "unknown"}

    def _oldest_torch(self, wheel: WheelFacts, target: Target) -> Version:
        """A variant's name can only say that it serves every release from one on."""
        required = required_torch(wheel.requirements, Version(3, 10), target.machine)
        series = [each for each in admitted_series(required) if each.major == OLDEST_TORCH.major]
        if not admits(required, Version(OLDEST_TORCH.major, 999)):
            raise self._refusal(f"it requires torch{required}, and a variant serves every later release")
        return max(series[0], OLDEST_TORCH)

    def _refusal(self, reason: str) -> ProjectError:
        return ProjectError(
            f"{self.source.name} cannot be a Hub kernel: {reason}.", f"`{self.wheel_command}` serves it."
        )


def public_name(origin: Origin) -> str:
    """A local repository goes without its folders."""
    return re.sub(r"(?<=file:)//[^#@]*/", "", origin.source)
