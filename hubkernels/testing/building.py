"""Builds the one variant that a project's tests run."""

from pathlib import Path

from typing_extensions import Unpack

from hubkernels.builder.building import build
from hubkernels.options import DevelopOptions
from hubkernels.progress import Progress
from hubkernels.project.project import Project
from hubkernels.targets.machine import this_machine


def build_to_test(project: Project, progress: Progress, **options: Unpack[DevelopOptions]) -> Path:
    if _is_only_for_gpus_and_only_python(project) and this_machine().backend == "cpu":
        # No user with this torch would get a variant, but Triton's interpreter can run the one for CUDA.
        built = build(project, only=["torch-cuda"], progress=progress, **options)
    else:
        built = build(project, here=True, progress=progress, **options)
    return built.variants[0].path


def _is_only_for_gpus_and_only_python(project: Project) -> bool:
    backends = project.manifest.general.backends
    return bool(project.manifest.torch_noarch) and "cuda" in backends and "cpu" not in backends
