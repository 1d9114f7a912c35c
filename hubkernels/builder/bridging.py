"""What happens when a source needs more than the bridge has: `stable` names it, and `auto` uses ATen."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from hubkernels import bridge
from hubkernels.builder.plan import Plan, plan, syntax_checks
from hubkernels.builder.sharing import share_binaries
from hubkernels.builder.step import SourceError, Step
from hubkernels.builder.workspace import Workspace, project_workspace
from hubkernels.compile.workspace import PRIVATE, short_hash
from hubkernels.errors import CompileError
from hubkernels.progress import Progress
from hubkernels.project.project import Project
from hubkernels.project.selection import Target, select
from hubkernels.project.sources import SourceTree
from hubkernels.text import listed
from hubkernels.toolchain import tools

_VERDICTS = f"{PRIVATE}/bridge-verdicts.json"
_VERDICTS_KEPT = 32
_PLACEHOLDERS = f"{PRIVATE}/placeholders"
_HEADER_FOLDERS = re.compile(rf"{re.escape(PRIVATE)}/tools/(bridge|torch-stable-abi)/")
_PYBIND11_HEADER = re.compile(rf"{re.escape(PRIVATE)}/tools/torch-[^/]+/pybind11/")
_NO_PYBIND11 = (
    "A variant must load in every Python, and pybind11 itself cannot. Use only what the bridge has of it,"
    " as `hubkernels gaps` shows, or register operators with TORCH_LIBRARY."
)


def settle_abi(tree: SourceTree, progress: Progress, *, builds_all: bool) -> Project:
    """The project, with the backends that `abi = "auto"` leaves on ATen.

    Args:
        builds_all: The caller builds the whole selection, so the build itself can be the trial. Otherwise
            the trial is a check of the syntax, which gives every shard the same verdict for little work.
    """
    project = tree.project
    if project.settings.abi != "auto":
        return project
    selection = share_binaries(select(project.manifest, project.settings), tree)
    fallen = []
    for backend, bridged in _bridged_by_backend(selection.targets).items():
        if reason := _obstacle(tree, bridged, progress, builds_all):
            progress.note(f"The {backend} variants are built with ATen, one for each torch: {reason}")
            fallen.append(backend)
    return replace(project, settings=replace(project.settings, aten_backends=tuple(fallen)))


@contextmanager
def naming_gaps(plans: Sequence[Plan], workspace: Workspace) -> Iterator[None]:
    """If compiling these plans fails and the bridge is at fault, the error has the gaps of every file."""
    try:
        yield
    except SourceError as error:
        raise _with_gaps(error, plans, workspace) from None


def survey(targets: Sequence[Target], workspace: Workspace) -> list[bridge.Gap]:
    """The gaps of all files, from a check of their syntax. Other errors are raised if there is no gap."""
    checks = {}
    for of_backend in _bridged_by_backend(targets).values():
        for step in syntax_checks(workspace.tree, of_backend[-1]):
            if tools.bridge_headers() in step.tools:
                check = _front_end_only(step)
                checks[check.output] = check
    shutil.rmtree(workspace.folder / _PLACEHOLDERS, ignore_errors=True)

    gaps: list[bridge.Gap] = []
    pending = list(checks.values())
    while pending:
        try:
            workspace.run(pending, keep_going=True)
            break
        except SourceError as error:
            pending = []
            for output, log in error.logs.items():
                found = _gaps_in(log)
                gaps += found
                if bridge.write_placeholders(found, workspace.folder / _placeholders(output)):
                    pending.append(checks[output])
            if not gaps:
                raise
    return bridge.first_uses(gaps)


def _front_end_only(step: Step) -> Step:
    compiler, *words = step.command
    if "--fdevice-syntax-only" in words:
        words = [word for word in words if word not in ("-c", "--fdevice-syntax-only")]
        words += bridge.NVCC_FRONT_END
    output = f"{step.output}.survey"  # The full check of the syntax keeps its own result.
    words = [word.replace(step.output, output) for word in words]
    return replace(step, output=output, command=(compiler, f"-I{_placeholders(output)}", *words))


def _placeholders(output: str) -> str:
    """Each file has its own, since a placeholder names the line that includes it."""
    return f"{_PLACEHOLDERS}/{short_hash(output)}"


def _with_gaps(error: SourceError, plans: Sequence[Plan], workspace: Workspace) -> CompileError:
    bridged = [each for each in plans if each.target.bridged]
    if not any(step.output in error.logs for each in bridged for step in each.steps):
        return CompileError(error.cause, _NO_PYBIND11) if _PYBIND11_HEADER.search(error.cause) else error
    gaps = _gaps(error)
    if not gaps:
        hint = "If this compiles with `--abi aten`, the bridge is the cause."
        return CompileError(error.cause, f"{error.remedy}\n{hint}")
    workspace.progress.note(f"The bridge lacks {gaps[0].name}. Checking the other files.")
    with suppress(SourceError):
        gaps += survey([each.target for each in bridged], workspace)
    lines = [f"  {gap}" for gap in bridge.first_uses(gaps)]
    # With "auto", this is a gap that the check of one variant did not meet.
    other = "aten" if workspace.tree.project.settings.abi == "auto" else "auto"
    return CompileError(
        "\n".join(["The bridge to the stable ABI lacks what this kernel uses:", *lines]),
        f"Do without these, or pass `--abi {other}`, which builds such a backend with ATen.",
    )


def _bridged_by_backend(targets: Sequence[Target]) -> dict[str, list[Target]]:
    found: dict[str, list[Target]] = {}
    for target in targets:
        if target.bridged:
            found.setdefault(target.variant.backend, []).append(target)
    return found


def _obstacle(tree: SourceTree, targets: list[Target], progress: Progress, builds_all: bool) -> str:
    """Why these targets cannot use the bridge, or nothing if they can."""
    torch = tree.project.manifest.torch
    if torch and torch.maxver:
        return "a variant on the stable ABI would load in releases beyond torch.maxver."
    if builds_all:
        steps = [step for target in targets for step in plan(tree, target).steps]
    else:
        steps = syntax_checks(tree, targets[-1])
    # A file that includes nothing of torch would fail with ATen too.
    steps = [step for step in steps if tools.bridge_headers() in step.tools]
    # An output's name stands for its command and its tools, the bridge among them.
    key = short_hash([tree.content_hash(tree.native_files), [step.output for step in steps]])
    with project_workspace(tree, progress) as workspace:
        file, verdicts = workspace.folder / _VERDICTS, {}
        with suppress(OSError, ValueError):
            verdicts = json.loads(file.read_bytes())
        if key not in verdicts:
            verdicts[key] = _try(steps, workspace)
            file.write_text(json.dumps(dict(list(verdicts.items())[-_VERDICTS_KEPT:])))
    return str(verdicts[key])


def _try(steps: list[Step], workspace: Workspace) -> str:
    """Only an error in the source is a verdict. A lack of memory, time or space is raised."""
    try:
        workspace.run(steps)
    except SourceError as error:
        if gaps := _gaps(error):
            named = listed(f"{gap.name} ({gap.file}:{gap.line})" for gap in gaps[:3])
            return f"the bridge lacks {named}. `hubkernels gaps` lists all that it lacks."
        return f"the bridge gives an error. {error.cause}"
    return ""


def _gaps(error: SourceError) -> list[bridge.Gap]:
    return [gap for log in error.logs.values() for gap in _gaps_in(log)]


def _gaps_in(log: str) -> list[bridge.Gap]:
    # `find_gaps` knows torch's headers by their usual place.
    return bridge.find_gaps(_HEADER_FOLDERS.sub("/include/", log))
