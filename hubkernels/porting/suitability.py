"""Why a package cannot be a Hub kernel, or cannot be published, as far as its source shows before a build."""

import os
import re
from collections.abc import Iterable
from email.message import Message
from pathlib import Path

from hubkernels.errors import ProjectError, UsageError
from hubkernels.porting.layout import foreign_imports
from hubkernels.project.notices import notices_in
from hubkernels.sources.package import DESCRIPTIONS, PackageFolder, Source
from hubkernels.sources.source_files import SourceFiles
from hubkernels.text import abridged
from hubkernels.wheel.source_needs import cxx_texts
from hubkernels.wheel.trial import NO_LIBRARIES

# A kernel's user installs nothing but the client, so each further package is theirs to find.
_MOST_REQUIREMENTS = 4
_USUAL = {"numpy", "einops"}
_LONGEST_LICENCE_NAME = 60  # Some packages put the whole text in its place.


def refuse_application(package: PackageFolder, wheel_command: str) -> None:
    inits = [re.fullmatch(r"((?:src/|python/)?(\w+)/)__init__\.py", name) for name in package.files]
    folders = {found[1]: found[2] for found in inits if found and found[2] not in NO_LIBRARIES}
    names = [name for name in package.files if name.startswith(tuple(folders)) and name.endswith(".py")]
    sources = {name: (package.path / name).read_bytes() for name in names if (package.path / name).is_file()}
    needed = foreign_imports(sources, at_once=True) - {*folders.values(), *_USUAL}
    if len(needed) > _MOST_REQUIREMENTS:
        raise ProjectError(
            f"{package.name} is a whole application, and no kernel: it imports {abridged(sorted(needed))},"
            " which `get_kernel` cannot install.",
            f"`--module NAME` takes only its compiled module. `{wheel_command}` serves all of it.",
        )


def notices_of(package: PackageFolder, used: Iterable[str] = ()) -> dict[str, bytes]:
    """Those of the package, and under LICENSES/ those of other folders.

    Fetched code brings all of its checkout's. Of the user's own files, which may hold anything, only the
    folders count that were `used` for the kernel, with those above them.
    """
    top = package.top or package.path
    if package.top:
        used = {os.path.dirname(name) for name in PackageFolder(top).files}  # noqa: PTH120
    folders = {top / each for name in used for each in (Path(name), *Path(name).parents)}
    own = [folder for folder in (package.path, *package.path.parents) if folder.is_relative_to(top)]
    found: dict[str, Path] = {}
    for folder in filter(Path.is_dir, [*own, *sorted(folders.difference(own))]):
        for name in notices_in(folder):
            file = folder / name
            found[name if folder in own and name not in found else f"LICENSES/{file.relative_to(top)}"] = file
    top = package.checkout or package.path  # A link must not bring in some other file of this machine.
    kept = {name: file for name, file in found.items() if file.resolve().is_relative_to(top)}
    return {name: file.read_bytes() for name, file in kept.items() if file not in package.ignored}


def imports_from_cxx(source: Source, tops: Iterable[str]) -> list[str]:
    """The places at which the compiled code imports one of these modules by its name."""
    if isinstance(source, SourceFiles):
        return []
    call = re.compile(rf'(import|PyImport_Import\w*)\s*\(\s*"({"|".join(tops)})[."]')
    places = []
    for name, text in cxx_texts(source).items():
        lines = enumerate(text.split("\n"), start=1)
        places += [f"{name}:{number}" for number, line in lines if call.search(line)]
    return places


def has_own_licence(notices: dict[str, bytes]) -> bool:
    return any(re.search(r"(?i)licen[cs]e|copying", name) for name in notices if name.count("/") < 2)


def may_name_licence(package: PackageFolder) -> bool:
    scripts = [package.path / name for name in (*DESCRIPTIONS, "setup.cfg", "PKG-INFO")]
    return any(re.search(rb"(?i)license", file.read_bytes()) for file in scripts if file.is_file())


def licence_in(metadata: Message) -> str | None:
    classifiers = [each for each in metadata.get_all("Classifier", []) if each.startswith("License ::")]
    names = [
        metadata["License-Expression"],
        metadata["License"],
        *(each.split(" :: ")[-1] for each in classifiers),
    ]
    for name in filter(None, names):
        if len(name) <= _LONGEST_LICENCE_NAME and name.strip().upper() not in ("", "UNKNOWN"):
            return " ".join(name.split())
    return None


def no_licence(name: str) -> UsageError:
    return UsageError(
        f"{name} has no licence, so nothing says that you may publish it.",
        "If you may, name its terms with `--license NAME`.",
    )
