"""The folder in which a project is compiled: a copy of its sources, and links to its tools."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hubkernels.builder.step import Step, tool_path
from hubkernels.compile.launcher import launcher_command
from hubkernels.compile.workspace import PRIVATE, open_workspace, write_files
from hubkernels.paths import DATA
from hubkernels.progress import Progress
from hubkernels.project.sources import SourceTree
from hubkernels.toolchain.tools import Tool

# C++ symbols stay private, so that two builds in a process share nothing, and so do those that tie
# relocatable device code together. Other C symbols are exported, for ctypes.
_EXPORTS = b"{ local: _Z*; __cudaRegisterLinkedBinary*; __fatbinwrap*; };\n"


@dataclass(frozen=True)
class Workspace:
    """This process holds it alone."""

    tree: SourceTree
    folder: Path
    progress: Progress

    def run(
        self, steps: Iterable[Step], *, keep_going: bool = False, variables: Mapping[str, str] | None = None
    ) -> None:
        """Runs the stale steps. With `keep_going`, an error in one file does not stop the others."""
        by_output = {step.output: step for step in steps}  # Variants share steps.
        if not by_output:
            return
        from hubkernels.builder.ninja import run_steps  # A build with nothing to do is spared the supervisor.

        ordered = sorted(by_output.values(), key=lambda step: -step.memory)  # The long ones start first.
        settings = self.tree.project.settings
        launcher = launcher_command(settings.launcher, self.progress)
        self.prepare({tool for step in ordered for tool in step.tools})
        run_steps(ordered, self.folder, settings, launcher, self.progress, keep_going, variables or {})

    def prepare(self, tools: Iterable[Tool]) -> None:
        (self.folder / PRIVATE / "tools").mkdir(exist_ok=True)
        for tool in sorted(tools):
            link, target = self.folder / tool_path(tool), tool.install(self.progress)
            link.unlink(missing_ok=True)
            link.symlink_to(target)

        registration = (DATA / "generated" / "registration.h").read_bytes()
        # Some bindings include it by its place in upstream's builds. A project's own copy comes first.
        files = {"torch-ext/registration.h": registration}
        for name in self.tree.native_files:
            files[name] = self.tree.read(name)
        _remove_other_sources(self.folder, set(files))
        files[f"{PRIVATE}/include/registration.h"] = registration
        for header in (DATA / "include").rglob("*.h"):  # Those of upstream's `torch-stable-abi-shim`.
            files[f"{PRIVATE}/{header.relative_to(DATA)}"] = header.read_bytes()
        files[f"{PRIVATE}/exports"] = _EXPORTS
        write_files(self.folder, files)


@contextmanager
def project_workspace(tree: SourceTree, progress: Progress) -> Iterator[Workspace]:
    with open_workspace(tree.project.manifest.general.name, tree.project.root, progress) as folder:
        yield Workspace(tree, folder, progress)


def _remove_other_sources(workspace: Path, kept: set[str]) -> None:
    """A header that the project has lost must be missed here too."""
    for top in set(workspace.iterdir()) - {workspace / PRIVATE}:
        for path in [top, *top.rglob("*")]:
            if path.is_file() and path.relative_to(workspace).as_posix() not in kept:
                path.unlink()
