"""What to do when no variant fits, shortest remedy first."""

import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hubkernels.client.choice import Choice, Chooser
from hubkernels.errors import LoadError
from hubkernels.hub.connection import Hub
from hubkernels.hub.download import download
from hubkernels.hub.failures import RequestFailure
from hubkernels.hub.stock_choice import judge_names
from hubkernels.release.folder import VariantFolder
from hubkernels.release.gpu_fit import unserved_gpus
from hubkernels.release.layout import METADATA_FILE, SOURCE_FOLDER
from hubkernels.release.variant import Variant
from hubkernels.release.versions import versions_in
from hubkernels.targets.machine import Machine
from hubkernels.targets.version import Version
from hubkernels.text import listed


def no_variant_error(
    hub: Hub, chooser: Chooser, branch: str, commit: str, tried: Mapping[str, Choice], build: bool
) -> LoadError:
    choice = tried[branch]
    lines = [f"No variant of {chooser.repo_id} ({listed(sorted(tried))}) fits this machine:"]
    lines += [f"  {line}" for line in str(chooser.machine).splitlines()]
    lines.append(f"Variants of {branch}:" if choice.rejected else f"{branch} holds no variants.")
    lines += [f"  {name}: {reason}" for name, reason in choice.rejected.items()]
    if build:
        lines.append("build=True cannot help: this release does not carry its source.")
    steps = [f"- {step}" for step in remedies(hub, chooser, commit, choice, tried)]
    return LoadError("\n".join(lines), "\n".join(steps))


def remedies(hub: Hub, chooser: Chooser, commit: str, choice: Choice, tried: Collection[str]) -> list[str]:
    machine, steps = chooser.machine, []
    # A hint must neither delay nor hide the error that it belongs to.
    hub = replace(hub, hasty=True)
    with suppress(RequestFailure, OSError):
        if (version := _fitting_version(hub, chooser, tried)) is not None:
            steps.append(f"Use version {version}, which has a variant for this machine: version={version}.")
    if machine.backend in ("cpu", "cuda") and machine.platform.endswith("-linux"):
        build = "Get its source, and build it here with hubkernels.get_local_kernel(SOURCE)."
        with suppress(RequestFailure):
            if hub.files(chooser.repo_id, commit, SOURCE_FOLDER):
                build = "Build it here, once, from the release's source: build=True."
        steps.append(build)
    if torch := other_torch(machine, [name for name in choice.rejected if name not in choice.gpu_misfits]):
        steps.append(f"Install {torch}.")
    return steps or [f"Ask its publisher for a {machine.backend} variant for {machine.platform}."]


def other_torch(machine: Machine, names: Collection[str]) -> str | None:
    """The torch nearest to this one that one of these variants is for."""
    here, options = machine.torch_version, []
    backends = {machine.backend, "cpu"} | ({"cuda"} if machine.gpus else set())
    for variant in filter(None, map(Variant.named, names)):
        elsewhere = variant.compiled and f"{variant.machine}-{variant.os}" != machine.platform
        if variant.framework.startswith("torch") and variant.backend in backends and not elsewhere:
            options.append(variant)

    def needed(variant: Variant) -> Version:
        wanted = variant.framework_version or here
        return max(wanted, here) if variant.stable_abi else wanted

    def distance(variant: Variant) -> tuple[object, ...]:
        """Lower is better: it uses the GPU, the driver runs it, it changes least, and its toolkit is new."""
        toolkit = variant.backend_version or Version(0, 0)
        beyond_driver = machine.driver_cuda and toolkit.major > Version.parse(machine.driver_cuda).major
        return (
            bool(machine.gpus) and variant.backend == "cpu",
            bool(beyond_driver),
            variant.backend != machine.backend,
            abs(needed(variant).minor - here.minor),
            (-toolkit.major, -toolkit.minor),
        )

    if not options:
        return None
    best = min(options, key=distance)
    backend = {"cpu": "the CPU", "cuda": "CUDA", "rocm": "ROCm"}.get(best.backend, best.backend)
    toolkit = f" {best.backend_version}" if best.backend_version else ""
    return f"torch {needed(best)} built for {backend}{toolkit}, which {best.name} is for"


def _fitting_version(hub: Hub, chooser: Chooser, tried: Collection[str]) -> int | None:
    """The newest other one, judged by names and metadata so as to download no binary for a hint."""
    heads = hub.branches(chooser.repo_id)
    for version in versions_in(heads.keys() - set(tried)):
        commit = heads[f"v{version}"]
        accepted, _ = judge_names(hub.variants(chooser.repo_id, commit))
        if any(_may_serve_gpu(hub, chooser, commit, name) for name in accepted):
            return version
    return None


def _may_serve_gpu(hub: Hub, chooser: Chooser, commit: str, name: str) -> bool:
    if not chooser.gpus.applies:
        return True
    metadata = hub.files(chooser.repo_id, commit, f"build/{name}").get(METADATA_FILE)
    if metadata is None:
        return False
    with tempfile.TemporaryDirectory(prefix="hubkernels-") as folder:
        download(hub, chooser.repo_id, commit, {Path(folder) / METADATA_FILE: metadata})
        declared = VariantFolder(Path(folder)).metadata_or_empty.cuda_architectures
    return not chooser.gpus.rules_out(unserved_gpus(name, declared, chooser.machine))
