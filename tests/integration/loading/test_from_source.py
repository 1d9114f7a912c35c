"""`build=True` and `get_local_kernel`, with the real builder."""

import os
import shutil
from dataclasses import replace

import pytest
import torch
from support.hub import Status
from support.releases import REPO, client_of, contents, write_build, write_manifest
from typer.testing import CliRunner

import hubkernels
from hubkernels import get_kernel
from hubkernels.cli.app import app
from hubkernels.client import building
from hubkernels.errors import LoadError
from hubkernels.paths import cache_dir
from hubkernels.project.project import load_project
from hubkernels.project.sources import source_files
from hubkernels.scaffold import init
from hubkernels.targets.here import request_here
from hubkernels.targets.machine import this_machine

ELSEWHERE = "torch-cpu" if torch.version.cuda else "torch-cuda"


@pytest.fixture(autouse=True)
def builds(tmp_path, monkeypatch):
    """The kernels that a test builds go here. The compilers stay in the real cache."""
    cache = tmp_path / "built"
    cache.mkdir()
    (cache / "toolchains").symlink_to(cache_dir() / "toolchains")
    monkeypatch.setenv("HUBKERNELS_CACHE", str(cache))
    return cache


def publish(hub, project, **options):
    with client_of(hub.url, project.parent / "publisher", hub.token):
        return hubkernels.publish(project, **options)


def forbid_builds(monkeypatch):
    monkeypatch.setattr(building, "build_here", lambda *arguments: pytest.fail("it built again"))


@pytest.mark.slow
def test_a_compiled_kernel_is_built_once_from_the_releases_source(hub, tmp_path, monkeypatch):
    project = tmp_path / "tiny-op"
    init(project)
    (project / ".env").write_text("HF_TOKEN=secret")
    (project / "csrc" / "notes.h").write_text("// Nothing includes this.")
    publish(hub, write_build(project, "", ["torch-rocm"], license="Apache-2.0"), repo=REPO, build=False)
    source = {path for path in contents(hub) if path.startswith("source/")}
    assert {"source/build.toml", "source/csrc/square_cuda.cu"} < source
    assert not any(name in path for path in source for name in (".env", "notes.h", "tests/", "README"))

    with pytest.raises(LoadError, match="from the release's source: build=True"):
        get_kernel(REPO)
    x = torch.randn(5)
    kernel = get_kernel(REPO, build=True)
    assert torch.equal(kernel.square(x), x * x)
    assert hubkernels.get_local_kernel(project) is kernel
    assert [path.name for path in (project / "build").iterdir()] == ["torch-rocm"]

    forbid_builds(monkeypatch)
    hub.reset()
    assert get_kernel(REPO, build=True) is kernel and hub.requests == []
    monkeypatch.setenv("HUBKERNELS_RECHECK_SECONDS", "0")
    assert get_kernel(REPO, build=True, trust_remote_code=True) is kernel and len(hub.requests) == 1
    hub.inject(Status(503))
    assert get_kernel(REPO, build=True) is kernel


def test_source_is_built_only_under_the_trust_rule(hub, tmp_path):
    publish(
        hub, write_manifest(tmp_path / "project", source="A = 1"), repo="stranger/tiny-op", only=[ELSEWHERE]
    )
    with pytest.raises(LoadError, match="not from a trusted publisher"):
        get_kernel("stranger/tiny-op", build=True)
    assert not any("/source" in path for method, path in hub.requests if method != "POST")
    assert get_kernel("stranger/tiny-op", build=True, trust_remote_code=True).A == 1
    with pytest.raises(LoadError, match="not from a trusted publisher"):
        get_kernel("stranger/tiny-op", build=True)


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda variant: (variant / "__init__.py").write_text("A = 0"),
        lambda variant: (variant / "metadata.json").write_text("{"),
    ],
)
def test_a_damaged_build_is_made_again(hub, tmp_path, builds, damage):
    publish(hub, write_manifest(tmp_path / "project", source="A = 2"), only=[ELSEWHERE])
    get_kernel(REPO, build=True)
    [variant] = builds.glob("kernels/*/build/torch-c*")
    damage(variant)
    get_kernel(REPO, build=True)
    assert (variant / "__init__.py").read_text() == "A = 2"


def test_a_kernel_that_was_built_long_ago_and_is_loaded_survives_a_prune(hub, tmp_path, builds):
    publish(hub, write_manifest(tmp_path / "project", source="A = 3"), only=[ELSEWHERE])
    get_kernel(REPO, build=True)
    for path in builds.glob("kernels/**/*"):
        os.utime(path, (0, 0))
    get_kernel(REPO, build=True)
    (builds / "toolchains").unlink()  # The user's compilers are not this test's to prune.
    CliRunner().invoke(app, ["cache", "prune"], catch_exceptions=False)
    assert list(builds.glob("kernels/*/build/torch-c*/__init__.py"))


def test_a_release_can_go_without_its_source_and_never_has_the_wrong_one(hub, tmp_path):
    project = write_manifest(tmp_path / "project", source="A = 1")
    publish(hub, project, only=[ELSEWHERE])
    assert "source/build.toml" in publish(hub, project, only=[ELSEWHERE], source=False).changes.removed
    write_manifest(project, source="A = 2")
    assert not publish(hub, project, only=[ELSEWHERE], build=False).changes


@pytest.mark.parametrize(
    ("cuda", "gpus", "zerogpu", "expected"),
    [
        ("13.0", ("8.6", "9.0"), "", ["8.6", "9.0"]),
        ("12.6", ("12.0",), "", ["9.0+PTX"]),
        ("13.1", (), "", []),
        ("12.8", (), "true", ["9.0", "12.0"]),
    ],
)
def test_the_architectures_follow_the_gpus(monkeypatch, cuda, gpus, zerogpu, expected):
    monkeypatch.setenv("SPACES_ZERO_GPU", zerogpu)
    machine = replace(this_machine(), backend="cuda", backend_version=cuda, capabilities=gpus)
    assert list(map(str, request_here(machine).archs)) == expected


def test_a_machine_that_cannot_be_built_for_is_told_so(tmp_path):
    source = source_files(load_project(write_manifest(tmp_path)))
    machine = replace(this_machine(), backend="cuda", backend_version="13.0", capabilities=("6.1",))
    with pytest.raises(LoadError, match=r"cannot compile for a GPU of 6\.1"):
        building.build_here(source, machine)
    with pytest.raises(LoadError, match="cannot be built for torch"):
        building.build_here(source, replace(machine, backend="rocm"))
