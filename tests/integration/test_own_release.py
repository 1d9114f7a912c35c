"""This repository's kernel through the whole path, for one GPU. The README's command does it for all."""

import shutil
import subprocess
import sys

import pytest
from support.checkout import ROOT, copy_project
from support.hub import hub_in_thread

import hubkernels
from hubkernels.project.project import load_project
from hubkernels.project.selection import select
from hubkernels.targets.gpus import exists_on
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version


def test_the_matrix_has_machine_code_for_every_generation_and_ptx_for_later_ones():
    project, matrix = load_project(ROOT), load_matrix()
    targets = select(project.manifest, project.settings, matrix).targets
    backends = ("cpu", "cu126", "cu128", "cu130")
    names = [*(f"torch-stable-abi210-{backend}-x86_64-linux" for backend in backends), "torch-universal"]
    assert [target.variant.name for target in targets] == names
    for target in targets[1:4]:
        known = matrix.toolkits[target.variant.backend_version].capabilities
        gpus = [gpu for gpu in known if gpu >= (7, 5) and exists_on(gpu, "x86_64")]
        assert all(any(arch.runs_natively_on(gpu) for arch in target.archs) for gpu in gpus)
        assert any(arch.runs_on(Version(99, 0)) for arch in target.archs)


def has_whole_matrix(project):
    """Whether the README's first command has built it, from today's source."""
    names = {target.variant.name for target in hubkernels.variants(project).targets}
    return names == {path.name for path in project.glob("build/*")} and hubkernels.check(project).passed


@pytest.mark.slow
@pytest.mark.parametrize("with_oldest_toolkit", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_it_publishes_and_its_readme_example_runs(tmp_path, monkeypatch, with_oldest_toolkit):
    project = copy_project(tmp_path / "activation", with_build=True)
    monkeypatch.setenv("PATH", "")
    one_gpu = {}
    if not has_whole_matrix(project):
        shutil.rmtree(project / "build", ignore_errors=True)
        if with_oldest_toolkit:
            hubkernels.build(project, cuda=["12.6"], archs=["7.5"])
        one_gpu = {"cuda": ["13.0"], "archs": ["9.0"]}
    hubkernels.publish(project, repo="org/activation", hub=tmp_path / "hub", **one_gpu)
    assert hubkernels.check(project).passed

    example = (ROOT / "README.md").read_text().split("```python\n")[2].partition("```")[0]
    compiled = "assert activation.COMPILED"
    with hub_in_thread(tmp_path / "hub") as hub:
        subprocess.run([sys.executable, "-c", example + compiled], env=hub.environment(), check=True)
