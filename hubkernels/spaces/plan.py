"""Decides for each package whether its wheel stays, comes from the repo, or has to be built."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from hubkernels.binaries.wheel import WheelFacts, read_wheel
from hubkernels.compile.workspace import short_hash
from hubkernels.errors import HubkernelsError, ProjectError, UsageError, explained
from hubkernels.hub.wheels import WheelRepo
from hubkernels.release.digest import hash_file
from hubkernels.sources.archives import WrongHash
from hubkernels.sources.build_variables import build_variables
from hubkernels.sources.fetch import Fetched
from hubkernels.sources.requirement import Wanted
from hubkernels.sources.runtime import Runtime
from hubkernels.sources.target_python import installs_on
from hubkernels.spaces import fit
from hubkernels.spaces.build_key import BuildKey, changed_input, doubt_about, source_hash
from hubkernels.spaces.comments import read_source, write_source
from hubkernels.spaces.recipe import Recipe
from hubkernels.spaces.survey import Package, Survey
from hubkernels.wheel.inputs import UNKNOWN_FILE

# "keep" leaves the line alone. "reuse" takes a wheel that exists already. "restore" puts the source back
# on its line, because the Space can now install that.
Action = Literal["keep", "reuse", "build", "restore"]

SKIP_REMEDY = "`--skip NAME` leaves a package as it is."


@dataclass
class Task:
    package: Package
    source: Wanted
    action: Action
    wheel: WheelFacts | None = None
    key: BuildKey | None = None
    fetched: Fetched | None = None
    url: str = ""
    recipe: Recipe = field(default_factory=Recipe)
    is_compared: bool = True  # False if the wheel stays because its source cannot be fetched.
    is_in_repo: bool = False  # The wheel to reuse lies there already.
    copied_from: str = field(default="", repr=False)  # The URL in another repo of the wheel to reuse.

    def __str__(self) -> str:
        return f"{self.source} ({self.package.label})" if self.package.line else str(self.source)


@dataclass
class Planner:
    survey: Survey
    runtime: Runtime
    repo: WheelRepo
    recipe: Recipe  # That of this run.
    rebuild: bool = False  # No wheel counts as current.
    _told: set[tuple[str, Wanted]] = field(default_factory=set)

    def tasks(self, skip: Sequence[str], chosen: Sequence[str]) -> Iterator[Task]:
        """If any packages are `chosen`, the run's recipe is only for them, and their lines keep it."""
        skipped, receivers = self._named(skip, "--skip"), self._named(chosen, "--package")
        for package in self.survey.packages:
            if package not in skipped:
                source, kept = self.survey.source_of(package), self.survey.recipe_of(package)
                with explained(f"{package.label}: ", SKIP_REMEDY):
                    recipe = self.recipe if package in receivers or not chosen else Recipe()
                    if kept.values or package in receivers:
                        recipe = kept.kept_with(recipe, self.survey.checkout.folder)
                    task = self._renew(package, source, recipe) if source else self._first(package, recipe)
                if task:
                    yield replace(task, recipe=recipe)
                elif package in receivers:
                    raise UsageError(
                        f"{package.wanted} needs no build, so it takes no options.", "Leave `--package` out."
                    )

    def _first(self, package: Package, recipe: Recipe) -> Task | None:
        wanted = package.wanted
        if not package.line and self.survey.checkout.ignored.left_out(
            [Path(wanted.location)], self.survey.progress
        ):
            return None
        # A name or a wheel that cannot be looked up is reported at the end. A source is likely to need us.
        if package.failure and wanted.kind != "index" and not wanted.is_wheel:
            raise package.failure
        task = self._task(package, package, recipe)
        if task and package.line and package.line.has_build_options:
            raise UsageError("pip no longer takes its --global-option.", "Use --config-settings.")
        if task and wanted.kind == "path" and not self._can_be_written(wanted):
            raise ProjectError("A requirements file cannot spell this folder's name.", "Rename it.")
        return task

    def _renew(self, package: Package, source: Wanted, recipe: Recipe) -> Task:
        found = self.survey.look_at(Package(package.label, source))
        if found.failure and source.kind == "path" and Path(source.location).exists():
            raise found.failure
        if found.failure:
            own = BuildKey.in_path(package.wanted.location)
            is_good = (
                package.wheel and self._fits(package.wheel) and self._is_current(package.wheel, own, source)
            )
            if not is_good or recipe.hash not in ("", own.options) or isinstance(found.failure, WrongHash):
                raise found.failure
            self.survey.progress.note(
                f"warning: {package.label} keeps its wheel. We cannot tell whether its source has changed."
                f" {found.failure}"
            )
            return Task(
                package, source, "keep", package.wheel, url=package.wanted.location, is_compared=False
            )
        task = self._task(package, found, recipe)
        if not task or task.action != "keep":
            self._refuse_former_folder(package, source)
        return task or Task(package, source, "restore")

    def _refuse_former_folder(self, package: Package, source: Wanted) -> None:
        """Release 0.1.0 recorded `-e baker` as `baker`. On the index, that name may be a stranger's."""
        if source.kind != "index" or source.specifier or source.hashes:
            return
        version = parse_wheel_filename(package.wanted.file_name)[1].public
        with suppress(HubkernelsError):
            earlier = self.survey.fetch(replace(source, specifier=SpecifierSet(f"=={version}")))
            keys = [source_hash(source, earlier, self.survey, is_cpu) for is_cpu in (False, True)]
            if BuildKey.in_path(package.wanted.location).source in keys:
                return
        raise ProjectError(
            f"Its wheel was not built from the index's {source} {version}, so `{source}` may mean a folder.",
            f"In the line's comment, write that folder as `./PATH`, or `{source}>=0` for the index.",
        )

    def _task(self, package: Package, found: Package, recipe: Recipe) -> Task | None:
        """`found` is what its source turned out to be. None if the Space can install that by itself."""
        source = found.wanted
        if found.wheel and source.kind == "path":  # It needs only an address.
            key = BuildKey(hash_file(found.wheel.file).hex()[:12])
            return self._with_own_wheel(package, source, key) or Task(
                package, source, "reuse", found.wheel, key
            )
        fetched = self._buildable(found)
        if not fetched:
            return None
        key = self.key_of(source, fetched, recipe)
        if task := self._with_own_wheel(package, source, key):
            return task
        own = BuildKey.in_path(package.wanted.location)
        if package is not found and own.options and not key.options:
            raise UsageError(
                "Its wheel is out of date, and was built with options such as a patch or flags.",
                "Give them again, with `--package` to have its line keep them."
                " Or put its source back on the line to build it with none.",
            )
        if package is not found and own.variables and not key.variables:
            raise UsageError(
                "Its wheel is out of date, and was built with environment variables that its build reads.",
                "Set them again. Or put its source back on the line to build it with none.",
            )
        wheel = self._from_repo(key, source)
        return Task(
            package, source, "reuse" if wheel else "build", wheel, key, fetched, is_in_repo=bool(wheel)
        )

    def key_of(self, source: Wanted, fetched: Fetched, recipe: Recipe) -> BuildKey:
        contents = source_hash(source, fetched, self.survey, self.runtime.is_cpu)
        variables = build_variables(fetched.source)
        return BuildKey(contents, recipe.hash, short_hash(variables) if variables else "")

    def _with_own_wheel(self, package: Package, source: Wanted, key: BuildKey) -> Task | None:
        """If the wheel on its line is still right. A run need not repeat its options and variables."""
        url, wheel = package.wanted.location, package.wheel
        own = BuildKey.in_path(url)
        if package.wanted.kind != "url" or not wheel or own.source != key.source:
            return None
        if key.options not in ("", own.options) or key.variables not in ("", own.variables):
            return None
        if not source.is_wheel and not (self._fits(wheel) and self._is_current(wheel, own, source)):
            return None
        if self.repo.has_url(url):
            return Task(package, source, "keep", wheel, own, url=url)
        return Task(package, source, "reuse", wheel, own, copied_from=url)

    def _buildable(self, found: Package) -> Fetched | None:
        if found.wheel and found.wheel.run_time == "its core" and found.wanted.kind == "index":
            # The sdist of such a package often compiles ahead what its wheel leaves for run time.
            release = SpecifierSet(f"=={parse_wheel_filename(found.wheel.file.name)[1]}")
            with suppress(HubkernelsError):  # With no sdist, its line is reported at the end.
                found = replace(found, fetched=self.survey.fetch(replace(found.wanted, specifier=release)))
        return found.fetched if found.needs_compiler else None

    def _from_repo(self, key: BuildKey, source: Wanted) -> WheelFacts | None:
        """One that an earlier run uploaded, perhaps for another Space or just before it was killed."""
        for path, file in self.repo.files.items():
            if file.damaged or BuildKey.in_path(path) != key or not path.endswith(".whl"):
                continue
            if installs_on(self.runtime.python, Path(path).name):
                folder = Path(tempfile.mkdtemp(dir=self.survey.downloads))
                wheel = read_wheel(self.repo.download(path, folder))
                if self._fits(wheel) and self._is_current(wheel, key, source):
                    return wheel
        return None

    def _is_current(self, wheel: WheelFacts, key: BuildKey, source: Wanted) -> bool:
        """As far as anything but the package's own files goes. The key stands for those."""
        if self.rebuild:
            return False
        reason = doubt_about(wheel, key, source)
        if not reason and (name := changed_input(wheel, source, self.survey.checkout)):
            reason = f"{name} may have changed" if name == UNKNOWN_FILE else f"{name} has changed"
        if reason and (reason, source) not in self._told:
            self._told.add((reason, source))
            self.survey.progress.note(f"The wheel of {source} is out of date: {reason}")
        return not reason

    def _fits(self, wheel: WheelFacts) -> bool:
        return not fit.misfits(wheel, self.runtime)

    def _can_be_written(self, folder: Wanted) -> bool:
        with suppress(UsageError):
            checkout = self.survey.checkout
            again = read_source(write_source(folder, checkout.folder), checkout.folder, checkout.variables)
            return bool(again and again.location == folder.location) and str(folder).isprintable()
        return False

    def _named(self, texts: Sequence[str], flag: str) -> list[Package]:
        named = []
        for text in texts:
            path = str((self.survey.checkout.folder / text).resolve())
            matching = []
            for package in self.survey.packages:
                source = self.survey.source_of(package) or package.wanted
                if canonicalize_name(text) in package.names or text == str(source) or path == source.location:
                    matching.append(package)
            if not matching:
                raise UsageError(
                    f"`{flag} {text}` names no package of the Space.",
                    "Give its name, or its folder in the Space.",
                )
            named += matching
        return named
