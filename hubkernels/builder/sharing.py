"""Which CUDA variants hold one binary, and which toolkit compiles it.

A variant with none of torch's C++ takes only streams and pointers from torch. So the binary of one toolkit
can go into the folders of several CUDA versions, as long as none of their users loses anything by that.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, combinations, pairwise
from pathlib import Path

from hubkernels.project.cuda_use import library_uses, toolkit_tests
from hubkernels.project.selection import Selection, SharedBinary, Target, with_archs
from hubkernels.project.sources import SourceTree
from hubkernels.release.variant import Variant
from hubkernels.targets.gpus import lost_gpus
from hubkernels.targets.matrix import Matrix, load_matrix
from hubkernels.targets.version import Version
from hubkernels.text import listed


def share_binaries(whole: Selection, tree: SourceTree, matrix: Matrix | None = None) -> Selection:
    """The same variants, served by the fewest binaries."""
    settings, matrix = tree.project.settings, matrix or load_matrix()
    families = defaultdict(list)
    if not settings.cuda and settings.abi != "aten":
        for target in whole.targets:
            if target.toolkit and target.variant.framework != "torch":
                families[target.machine].append(target)

    shared: dict[Variant, Target] = {}
    reasons: list[str] = []
    for targets in families.values():
        family = _Family(targets, tree, matrix)
        shared |= {target.variant: target for target in family.targets()}
        reasons += family.reasons()
    targets = [shared.get(target.variant, target) for target in whole.targets]
    return replace(whole, targets=tuple(targets), reasons=tuple(reasons))


def misfit(binary: Path, target: Target) -> str | None:
    """Why the variant cannot have the shared binary after all. The source does not show every need."""
    # A build with nothing to do is spared pyelftools.
    from hubkernels.binaries.cuda_needs import cuda_faults, cuda_ties

    cuda, toolkit = target.variant.backend_version, target.toolkit
    if not cuda or not toolkit or toolkit == cuda:
        return None
    faults = list(cuda_faults(binary, cuda))
    if toolkit.major != cuda.major and (ties := cuda_ties(binary)):
        faults = [f"uses {listed(ties)}"]
    return _reason(cuda, toolkit, f"that binary {faults[0]}") if faults else None


def _reason(cuda: Version, toolkit: Version, obstacle: str) -> str:
    return f"The variant for CUDA {cuda} cannot share the binary of CUDA {toolkit}: {obstacle}."


class _Family:
    """The variants that differ only in their CUDA version."""

    def __init__(self, targets: Sequence[Target], tree: SourceTree, matrix: Matrix) -> None:
        self._tree, self._matrix = tree, matrix
        self._own = {target.toolkit: target for target in targets if target.toolkit}
        self._obstacle, self._tests = cache(self._find_obstacle), cache(self._read_tests)

        # A toolkit outside the selected range might not compile the source.
        self._builds: dict[Version, Target] = {}
        sections = tree.project.manifest.sections("cuda")
        asked = tree.project.settings.on(targets[0].machine).all_archs
        for version, toolkit in sorted(matrix.toolkits.items()):
            if min(self._own) <= version <= max(self._own):
                build = with_archs(targets[0], sections, asked, toolkit)
                if isinstance(build, Target):
                    self._builds[version] = build
        self._toolkits = min(self._assignments(), key=self._cost)

    def targets(self) -> Iterator[Target]:
        for cuda, toolkit in self._toolkits.items():
            served = tuple(other for other, chosen in self._toolkits.items() if chosen == toolkit)
            own = self._own[cuda]
            if served == (toolkit,):
                yield own
            else:
                shared = SharedBinary(toolkit, served, own.sections)
                yield replace(own, sections=self._builds[toolkit].sections, shared=shared)

    def reasons(self) -> Iterator[str]:
        """One for each two neighbours that have different binaries."""
        for (older, its_toolkit), (newer, toolkit) in pairwise(sorted(self._toolkits.items())):
            if toolkit == its_toolkit:
                continue
            # Within a major version the newer toolkit knows more GPUs, so it is the one to share.
            offered, cuda = (toolkit, older) if toolkit.major == older.major else (its_toolkit, newer)
            if obstacle := self._obstacle(offered, cuda):
                yield _reason(cuda, offered, obstacle)

    def _assignments(self) -> Iterator[dict[Version, Version]]:
        """Each way to give every variant a toolkit. There are so few toolkits that all sets are tried."""
        for count in range(1, len(self._own) + 1):
            for toolkits in combinations(self._builds, count):
                chosen = {}
                for cuda in self._own:
                    fitting = [toolkit for toolkit in toolkits if not self._obstacle(toolkit, cuda)]
                    if fitting:
                        chosen[cuda] = cuda if cuda in fitting else fitting[0]
                if len(chosen) == len(self._own):
                    yield chosen

    def _cost(self, assignment: dict[Version, Version]) -> tuple[int, int, list[Version]]:
        """The fewest builds, then the fewest toolkits that no variant is named for, then the oldest."""
        toolkits = set(assignment.values())
        return len(toolkits), len(toolkits - self._own.keys()), sorted(toolkits)

    def _find_obstacle(self, toolkit: Version, cuda: Version) -> str | None:
        """Why the users of `cuda` cannot have the binary of `toolkit`."""
        if toolkit == cuda:
            return None
        if toolkit.major > cuda.major:
            return f"a driver for CUDA {cuda.major} cannot load it"
        finders = (self._in_manifest, self._in_source, self._in_architectures)
        return next(chain.from_iterable(find(toolkit, cuda) for find in finders), None)

    def _in_manifest(self, toolkit: Version, cuda: Version) -> Iterator[str]:
        own, offered = self._own[cuda].sections, self._builds[toolkit].sections
        for name, section in self._tree.project.manifest.sections("cuda").items():
            if (name in own) != (name in offered):
                yield f"kernel.{name} needs CUDA {section.cuda_minver}"
            elif name in own and any(each.startswith("cutlass") for each in section.depends):
                yield f"kernel.{name} depends on CUTLASS, which chooses its code by the toolkit's version"

    def _in_architectures(self, toolkit: Version, cuda: Version) -> Iterator[str]:
        machine = self._own[cuda].machine
        for name, own in self._own[cuda].sections.items():
            offered = self._builds[toolkit].sections.get(name, ())
            codes = {arch.code for arch in offered}
            if lacking := [arch for arch in own if arch.code not in codes]:
                yield f"kernel.{name} would lose its code for {listed(lacking)}"
            if lost_gpus(own, offered, machine):
                yield f"kernel.{name} would lose its PTX"
            if gpus := self._matrix.gpus_with_older_drivers(offered, machine, toolkit=toolkit, cuda=cuda):
                yield f"kernel.{name} has only PTX for {listed(gpus)}, which an older driver could not read"

    def _in_source(self, toolkit: Version, cuda: Version) -> Iterator[str]:
        for place, outcome in self._tests(cuda).items():
            if outcome != self._tests(toolkit)[place]:
                yield f"{place} depends on the toolkit's version"
        if toolkit.major != cuda.major:
            for file in self._tree.native_files:
                for line, name in library_uses(self._tree.text(file)).items():
                    yield f"{file}:{line} uses {name}, and each major version has a library of its own"

    def _read_tests(self, toolkit: Version) -> dict[str, str]:
        outcomes = {}
        for file in ("build.toml", *self._tree.native_files):  # A flag can define a macro as the version.
            for line, outcome in toolkit_tests(self._tree.text(file), toolkit).items():
                outcomes[f"{file}:{line}"] = outcome
        return outcomes
