"""Where a wheel lies in its repo: NAME/SOURCE[-OPTIONS[-VARIABLES]]/FILE, with hashes of its inputs."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from hubkernels.binaries.wheel import WheelFacts
from hubkernels.compile.workspace import short_hash
from hubkernels.release.digest import hash_file
from hubkernels.sources.fetch import Fetched
from hubkernels.sources.package import PackageFolder
from hubkernels.sources.requirement import Wanted
from hubkernels.spaces.checkout import Checkout
from hubkernels.spaces.survey import Survey
from hubkernels.wheel.inputs import INPUTS_FILE, Inputs

_BUILD_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "Makefile", "meson.build")


@dataclass(frozen=True)
class BuildKey:
    source: str
    options: str = ""  # Empty for a build with none that change its result.
    variables: str = ""  # Empty if none that its build names was set.

    @classmethod
    def in_path(cls, path: str) -> "BuildKey":
        """`path` is one in the repo, or a URL."""
        return cls(*PurePosixPath(urlsplit(path).path).parent.name.split("-", 2))

    def path_for(self, wheel: Path) -> str:
        folder = f"{self.source}-{self.options}-{self.variables}".rstrip("-")
        return f"{wheel.name.partition('-')[0]}/{folder}/{wheel.name}"


def source_hash(wanted: Wanted, fetched: Fetched, survey: Survey, is_cpu: bool) -> str:
    """The target is no part of it: whether a wheel serves another is read from the wheel."""
    folder, checkout = fetched.source.path, survey.checkout
    contents: list[object] = [fetched.origin.commit, wanted.subdirectory, is_cpu]
    if folder == checkout.folder:  # It holds the files that we rewrite.
        skipped = {*checkout.rewritten, *_scripts_of_app(fetched.source)}
        names = [name for name in fetched.source.files if folder / name not in skipped]
        contents[0] = {name: hash_file(folder / name).hex() for name in names if (folder / name).is_file()}
    if (
        fetched.source.reads_requirements
        and not fetched.source.top
        and folder.is_relative_to(checkout.folder)
    ):
        # Its Requires-Dist may be the Space's lines. Those that we write must not count.
        lines = [survey.source_of(each) or each.wanted for each in survey.packages if each.line]
        contents.append(sorted(str(each) for each in lines if each.kind == "index"))
    return short_hash(contents)


def _scripts_of_app(source: PackageFolder) -> set[Path]:
    """The scripts at the top of a Space that is itself a package, unless its build names them.

    The user is told to delete start-up lines there. A wheel's copy of such a file would never be imported.
    """
    top = [source.path / name for name in source.files if "/" not in name and (source.path / name).is_file()]
    scripts = {file for file in top if file.suffix in (".py", ".sh") and file.name != "setup.py"}
    waiting = [file for file in top if file.name in _BUILD_FILES]
    while waiting:
        text = waiting.pop().read_text("latin-1")
        for file in list(scripts):
            stem, name = re.escape(file.stem), re.escape(file.name)
            if re.search(rf"""\b{name}\b|\b(import|from|-m) +{stem}\b|["']{stem}["']""", text):
                scripts.remove(file)
                waiting.append(file)
    return scripts


def doubt_about(wheel: WheelFacts, key: BuildKey, source: Wanted) -> str | None:
    """Why a wheel of ours must be built again even if no file has changed."""
    if INPUTS_FILE in wheel.records:
        is_old = Inputs.parse(wheel.records[INPUTS_FILE]).has_old_bridge
        return "it was built with another release of the bridge" if is_old else None
    # Release 0.1.0 recorded no inputs. Only a fetched source that was built with no options had no others.
    if re.search(r"[+.](cpu|cu\d+)stable", wheel.file.name):
        return "it was built with an earlier release of the bridge"
    if not source.is_wheel and (source.kind == "path" or key.options):
        return "it does not record the files that its build read"
    return None


def changed_input(wheel: WheelFacts, source: Wanted, checkout: Checkout) -> str | None:
    """A file outside the package that went into the wheel, and is no longer as it was."""
    if INPUTS_FILE not in wheel.records:
        return None
    folder = Path(source.location, source.subdirectory or "").resolve()
    return Inputs.parse(wheel.records[INPUTS_FILE]).changed_file(folder, checkout.rewritten)
