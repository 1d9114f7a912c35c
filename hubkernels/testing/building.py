"""Builds the one variant that a project's tests run."""

from pathlib import Path

from typing_extensions import Unpack

from hubkernels.builder.building import build
from hubkernels.options import DevelopOptions
from hubkernels.progress import Progress
from hubkernels.project.project import Project
from hubkernels.targets.machine import this_machine


def build_to_test(project: Project, progress: Progress, **options: Unpack[DevelopOptions]) -> Path:
    backends = project.manifest.general.backends
    is_only_for_gpus = "cuda" in backends and "cpu" not in backends
    if project.manifest.torch_noarch and is_only_for_gpus and this_machine().backend == "cpu":
        # No user with this torch would get a variant, but Triton's interpreter can run the one for CUDA.
        built = build(project, only=["torch-cuda"], progress=progress, **options)
    else:
        built = build(project, here=True, progress=progress, **options)
    return built.variants[0].path
