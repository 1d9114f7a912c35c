"""Where a set of variants runs, in the few lines that a card and a hub's page begin with."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from hubkernels.release.card import as_text
from hubkernels.release.folder import VariantFolder
from hubkernels.release.ported import Ported
from hubkernels.release.variant import Variant
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.gpus import FUTURE_GPU, exists_on, known_gpus, models_on
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.text import listed, printable

SUPPORT_HEADING = "## Where it runs"
_BACKENDS = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm", "metal": "Metal", "xpu": "XPU", "universal": "any"}

_TITLES = "|".join(["NVIDIA GPUs[^*]*", "AMD GPUs", "Any device", *_BACKENDS.values()])
_LIST = re.compile(rf"^({SUPPORT_HEADING}\n\n)?(- \*\*({_TITLES}):\*\* .*(\n|\Z))+", re.MULTILINE)

Builds = list[tuple[Variant, list[Architecture]]]


def where_it_runs(folders: Sequence[VariantFolder], absent: Collection[str] = ()) -> str:
    """A Markdown list, empty if no client would pick a variant. `absent` names those that a mirror lacks."""
    backends: dict[str, list[Variant]] = defaultdict(list)
    cuda: Builds = []
    amd: set[str] = set()
    for folder in folders:
        if folder.variant is None or (Ported.of(folder) or Ported()).only_loads:
            continue
        backends[folder.variant.backend].append(folder.variant)
        if folder.variant.backend == "cuda":
            cuda.append((folder.variant, folder.metadata_or_empty.cuda_architectures))
        elif folder.variant.backend == "rocm":
            amd.update(folder.metadata_or_empty.architectures)

    rows = _nvidia_rows(cuda)
    if amd:
        rows["AMD GPUs"] = listed(sorted(amd))
    for backend in sorted(backends, key=lambda name: (name != "cuda", name)):
        title = "Any device" if backend == "universal" else backend_name(backend)
        rows[title] = _software(backends[backend])
    variants = map(Variant.named, [*(folder.name for folder in folders), *absent])
    if "universal" in backends and any(each and each.compiled for each in variants):
        rows["Any device"] += ", on a slow path with no compiled code"
    return "\n".join(f"- **{as_text(title)}:** {as_text(printable(text))}" for title, text in rows.items())


def without_where_it_runs(card: str, *, anywhere: bool) -> str:
    """Takes out the list that `where_it_runs` wrote under its heading, or with `anywhere` in any place."""
    return _LIST.sub(lambda found: "" if found[1] or anywhere else found[0], card)


def backend_name(backend: str) -> str:
    return _BACKENDS.get(backend, backend)


def framework_of(variant: Variant) -> str:
    """Such as "torch 2.10 and later"."""
    name = "torch" if variant.framework.startswith("torch") else variant.framework
    if variant.framework_version is None:
        return f"any {name}"
    return f"{name} {variant.framework_version}" + " and later" * variant.stable_abi


def _nvidia_rows(builds: Builds) -> dict[str, str]:
    """The GPUs that every build serves, and then those that only some do."""
    if not builds:
        return {}
    if not any(architectures for _, architectures in builds):
        return {"NVIDIA GPUs": "it names no limit"}
    groups: dict[str, list[Version]] = defaultdict(list)
    for gpu in [*known_gpus(), FUTURE_GPU]:
        serving: list[Variant] = []
        lacking: list[Variant] = []
        for variant, architectures in builds:
            if exists_on(gpu, variant.machine):
                runs = not architectures or any(arch.runs_on(gpu) for arch in architectures)
                runs = runs and not load_matrix().has_dropped(variant.backend_version, gpu)
                (serving if runs else lacking).append(variant)
        if serving:
            groups[_condition(serving, lacking)].append(gpu)
    machines = {variant.machine for variant, _ in builds}
    machine = machines.pop() if len(machines) == 1 else None
    return {f"NVIDIA GPUs{when}": _gpu_names(groups[when], machine) for when in sorted(groups)}


def _condition(serving: list[Variant], lacking: list[Variant]) -> str:
    if not lacking:
        return ""
    toolkits = {each.backend_version for each in serving if each.backend_version}
    if toolkits and toolkits.isdisjoint(each.backend_version for each in lacking):
        return f", only with CUDA {listed(sorted(toolkits))}"
    machines = {each.machine for each in serving if each.machine}
    if machines and machines.isdisjoint(each.machine for each in lacking):
        return f", only on {listed(sorted(machines))}"
    return ", only with some variants"


def _gpu_names(gpus: list[Version], machine: str | None) -> str:
    generations: dict[str, list[str]] = defaultdict(list)
    for gpu, (generation, *models) in known_gpus().items():
        if gpu in gpus:
            generations[generation] += models_on(models, machine)
    names = [f"{generation} ({listed(models)})" for generation, models in generations.items()]
    return listed(names + ["later generations"] * (FUTURE_GPU in gpus))


def _software(variants: list[Variant]) -> str:
    """Every combination that exists and no other, with those of equal toolkits and systems put together."""
    toolkits: dict[tuple[str, str], list[Version]] = defaultdict(list)
    for variant in sorted(variants, key=lambda each: (each.framework_version or (), each.name)):
        system = f"{variant.machine} {variant.os}" if variant.compiled else ""
        versions = toolkits[framework_of(variant), system]
        if variant.backend_version and variant.backend_version not in versions:
            versions.append(variant.backend_version)

    systems: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (framework, system), versions in toolkits.items():
        systems[framework, listed(sorted(versions))].append(system)
    frameworks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (framework, toolkit), names in systems.items():
        frameworks[toolkit, " or ".join(sorted(names))].append(framework)

    phrases = []
    for (toolkit, system), names in frameworks.items():
        phrase = listed(names)
        if toolkit:
            phrase += f" with {backend_name(variants[0].backend)} {toolkit}"
        phrases.append(f"{phrase} on {system}" if system else phrase)
    return "; ".join(phrases)
