"""Writes compile_commands.json, from which clangd learns how each of the project's files is compiled."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hubkernels.builder.commands import Unit, preprocessing
from hubkernels.builder.plan import Plan, units
from hubkernels.builder.step import KERNEL_ID, tool_path
from hubkernels.builder.workspace import Workspace
from hubkernels.compile.processor import for_machine
from hubkernels.compile.workspace import PRIVATE
from hubkernels.errors import HubkernelsError
from hubkernels.project.project import Project
from hubkernels.project.selection import Target, select
from hubkernels.targets.matrix import load_matrix
from hubkernels.toolchain import tools
from hubkernels.toolchain.cuda import TARGET

DATABASE = "compile_commands.json"
_OURS = "-DHUBKERNELS_EDITOR"  # In every entry. A database without it is somebody else's.
# Of a project's own flags, clang takes those that change how a file reads.
_KEPT_FLAGS = ("-D", "-U", "-I", "-isystem", "-include", "-std=", "-march=", "-mavx", "-mfma", "-mf16c")
_WITH_VALUE = ("-D", "-U", "-I", "-isystem", "-include")
# Before version 21, clang includes these in every .cu file, although CUDA 13 no longer has them.
_REMOVED_FROM_CUDA = ("texture_fetch_functions.h",)
_STAND_INS = f"{PRIVATE}/editor"


def write_database(project: Project, plans: Sequence[Plan], workspace: Workspace) -> None:
    """With `here`, it also covers the backend that this machine does not build. A failure only warns."""
    by_backend = {plan.target.variant.backend: plan for plan in plans if plan.steps}
    built = list(by_backend.values())
    if not built:
        return
    file = project.root / DATABASE
    try:
        old = file.read_text("utf-8", errors="replace") if file.is_file() else None
        if file.is_symlink() or (old is not None and _OURS not in old):
            workspace.progress.note(f"warning: {DATABASE} is not from hubkernels, so it stays as it is")
            return
        targets = [plan.target for plan in built]
        if project.settings.here:
            targets += _other_backend(project, targets[0])
        new = json.dumps(_entries(targets, built[0].id, workspace), indent=2) + "\n"
        if new != old:  # An editor indexes the project again whenever the file is written.
            file.write_text(new)
    except (HubkernelsError, OSError) as error:
        workspace.progress.note(f"warning: {DATABASE} was not written. {error}")


def _other_backend(project: Project, built: Target) -> list[Target]:
    settings = replace(project.settings, only=(), no_cuda=False)
    others = []
    for target in select(project.manifest, settings).targets:
        if target.variant.compiled and target.variant.backend != built.variant.backend:
            others.append(target)
    usual = load_matrix().usual_cuda(settings.torch[0])
    return [target for target in others if target.variant.backend_version == usual] or others[-1:]


def _entries(targets: Sequence[Target], kernel_id: str, workspace: Workspace) -> list[dict[str, object]]:
    tree = workspace.tree
    readers: dict[str, tuple[Unit, Target]] = {}
    for target in targets:
        for unit in units(tree, target, in_place=True):
            # A header is read as the first source that includes it reads it.
            for name in [unit.source, *sorted(unit.reach.files)]:
                readers.setdefault(name, (unit, target))
    used = {tool for unit, target in readers.values() for tool in preprocessing(unit, target).tools}
    workspace.prepare(used)
    (workspace.folder / _STAND_INS).mkdir(exist_ok=True)
    for name in _REMOVED_FROM_CUDA:
        (workspace.folder / _STAND_INS / name).touch()

    entries: list[dict[str, object]] = []
    for name, (unit, target) in sorted(readers.items()):
        file = str(tree.project.root / name)
        words = [word.replace(KERNEL_ID, kernel_id) for word in _arguments(unit, target, workspace.folder)]
        entries.append({"directory": str(workspace.folder), "file": file, "arguments": [*words, "-c", file]})
    return entries


def _arguments(unit: Unit, target: Target, workspace: Path) -> list[str]:
    """For clang, with the system headers of our gcc and none of this machine's."""
    found, triple = preprocessing(unit, target), f"{target.machine}-conda-linux-gnu"
    gcc = workspace / tool_path(tools.compiler(target.machine))
    (builtin,) = gcc.glob("lib/gcc/*/*.*.*/include")
    words = ["clang++", _OURS, f"--target={triple}", f"--sysroot={gcc / triple / 'sysroot'}"]
    words.append("-ferror-limit=0")  # Where clang and nvcc disagree about a header, the rest is still read.
    if unit.source.endswith(".c"):
        words.append("-xc")
    else:
        words += ["-xcuda" if unit.is_cuda else "-xc++", f"-std=gnu++{found.standard}"]
        for folder in ("c++", f"c++/{triple}", "c++/backward"):
            words += ["-stdlib++-isystem", str(builtin / folder)]
    words.append(f"-idirafter{builtin}")  # For omp.h.
    if unit.is_cuda:
        assert found.cuda
        toolkit = workspace / tool_path(tools.cuda(found.cuda)) / TARGET
        words += [f"--cuda-path={toolkit}", "--cuda-host-only", "--no-cuda-version-check", "-nocudalib"]
        words += ["-Wno-unknown-cuda-version", f"-idirafter{_STAND_INS}"]
        words += ["-Xclang", "-fcuda-allow-variadic-functions"]  # CUDA's own headers have some.
    return [*words, *found.options, *_kept_flags(for_machine(unit.flags, target.machine))]


def _kept_flags(flags: Sequence[str]) -> Iterator[str]:
    for before, flag in zip(("", *flags), flags, strict=False):
        if flag.startswith(_KEPT_FLAGS) or before in _WITH_VALUE:
            yield flag
