"""From a target to the steps that make its binary. Nothing is installed or run here."""

import posixpath
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path

from hubkernels.builder.commands import Unit, compile_step
from hubkernels.builder.linking import link_steps
from hubkernels.builder.profiles import SYNTAX_ONLY, development_marks, profile_of
from hubkernels.builder.step import KERNEL_ID, Step
from hubkernels.compile.workspace import short_hash
from hubkernels.errors import ProjectError
from hubkernels.paths import DATA
from hubkernels.project.manifest import Section, Sources
from hubkernels.project.selection import Target
from hubkernels.project.sources import SourceTree
from hubkernels.targets.architecture import Architecture, merge_architectures
from hubkernels.toolchain import tools

# Raise this when the same steps and templates give another variant, as with a new key in the metadata.
_RECIPE = 1
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C")
_BINDING = "\0torch"  # The [torch] table among the kernel sections, by a name that none of them has.


@dataclass(frozen=True)
class Plan:
    target: Target
    folder: Path  # The variant's, in the project's build/.
    id: str  # The op namespace. Except with `here`, it changes with anything that goes into the binary.
    steps: tuple[Step, ...]  # The link comes last. A Python-only variant has none.
    stamp: dict[str, object]  # What its metadata has under "hubkernels".

    @property
    def binary(self) -> str:
        """The file's name in the variant. That of tvm-ffi is no Python module."""
        return f"{self.id}.so" if self.target.variant.framework == "tvm-ffi" else f"{self.id}.abi3.so"


def plan(tree: SourceTree, target: Target) -> Plan:
    variant, project = target.variant, tree.project
    profile, marks = profile_of(project.settings), development_marks(project.settings)
    steps: list[Step] = []
    if variant.compiled:
        files = units(tree, target, in_place=profile.debuggable)
        compiles = [(unit, compile_step(unit, target, profile)) for unit in files]
        steps = [step for _, step in compiles]
        steps += link_steps(compiles, target, project.settings.link_flags, profile)
    recipe = [(step.command, sorted(tool.pin for tool in step.tools)) for step in steps]
    unique = short_hash([_RECIPE, _templates(), tree.fingerprint, target.build, recipe])

    stamp: dict[str, object] = {"source": tree.fingerprint}
    if marks:
        stamp |= {"development": marks, "recipe": unique}
    if project.settings.here:
        # The id is compiled into the binding. One that follows the folder spares that compile at each edit.
        unique = short_hash([str(project.root), variant.name, marks])
    kernel_id = f"_{project.manifest.general.module}_{variant.backend}_{unique}"
    folder = project.root / "build" / variant.name
    return Plan(target, folder, kernel_id, tuple(_with_id(step, kernel_id) for step in steps), stamp)


def syntax_checks(tree: SourceTree, target: Target) -> list[Step]:
    """Steps that find the errors in a target's files, for a small part of the time of compiling them."""
    steps = []
    for unit in units(tree, target):
        step = compile_step(replace(unit, archs=unit.archs[-1:]), target, SYNTAX_ONLY)
        steps.append(replace(_with_id(step, "_unnamed"), label=f"{step.label}, syntax only"))
    return steps


def _with_id(step: Step, kernel_id: str) -> Step:
    return replace(step, command=tuple(word.replace(KERNEL_ID, kernel_id) for word in step.command))


def units(tree: SourceTree, target: Target, *, in_place: bool = False) -> list[Unit]:
    """A file that several tables name compiles once, with what they all ask for.

    With `in_place`, they are the project's own files and not the workspace's copies.
    """
    manifest = tree.project.manifest
    assert manifest.binding
    endings = (*_COMPILED, ".cu") if target.variant.backend == "cuda" else _COMPILED
    tables: dict[str, Sources] = {_BINDING: manifest.binding}
    for name in target.sections:
        tables[name] = manifest.kernel[name]

    owners: dict[str, dict[str, Sources]] = {}  # For each file, the tables that name it.
    for name, table in tables.items():
        for source in map(posixpath.normpath, table.src):
            if source.endswith(endings):
                owners.setdefault(source, {})[name] = table
    if not any(_BINDING in named_by for named_by in owners.values()):
        raise ProjectError(
            f"build.toml: {manifest.binding_name}.src names no C++ file.",
            "Add the file that registers the operators to it.",
        )
    found = [_unit(tree, target, source, owners[source]) for source in sorted(owners)]
    if not in_place:
        return found
    root = str(tree.project.root)
    return [replace(unit, root=root, content=tree.content_hash(unit.reach.files)) for unit in found]


def _unit(tree: SourceTree, target: Target, source: str, tables: dict[str, Sources]) -> Unit:
    folders: list[str] = []
    flag_lists: list[list[str]] = []
    archs: list[Architecture] = []
    sections = []
    for name, table in tables.items():
        folders += map(posixpath.normpath, table.include)
        own_flags = table.cxx_flags
        if source.endswith(".cu"):
            own_flags = table.cuda_flags if isinstance(table, Section) else []
        # Only a whole list that repeats is dropped: a single flag may be the value of the one before it.
        if own_flags not in flag_lists:
            flag_lists.append(own_flags)
        if isinstance(table, Section):
            sections.append(table)
            archs += target.sections[name]

    include = tuple(dict.fromkeys([*folders, "csrc"]))
    flags = tuple(chain.from_iterable(flag_lists))
    # As upstream has it, one section's CUTLASS is there for the whole variant. A file's own comes first.
    sections += [tree.project.manifest.kernel[name] for name in target.sections]
    return Unit(
        source=source,
        include=include,
        flags=flags,
        archs=tuple(merge_architectures(archs) or target.archs),
        reach=tree.reach(source, include, flags),
        cutlass=_cutlass(tree, sections),
    )


def _cutlass(tree: SourceTree, sections: list[Section]) -> tools.Tool | None:
    """The first that any of them depends on."""
    for name in chain.from_iterable(section.depends for section in sections):
        if name.startswith("cutlass"):
            local = tree.project.settings.cutlass.get(name)
            folder = tree.project.root / posixpath.expanduser(local) if local else None
            return tools.cutlass_release(name, folder)
    return None


@cache
def _templates() -> list[str]:
    return [file.read_text() for file in sorted((DATA / "generated").iterdir())]
