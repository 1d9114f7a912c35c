"""The project that `init` writes: its files, its shards and its workflow."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml
from support.projects import Recorder, snapshot, write_project

import hubkernels
from hubkernels.errors import UsageError
from hubkernels.project.project import load_project
from hubkernels.scaffold import init


@pytest.mark.slow
def test_shards_from_separate_folders_join_into_the_release_of_one_build(tmp_path):
    whole, one, two = (tmp_path / name for name in ("whole", "one", "two"))
    matrix = {"archs": "9.0"}  # One binary, which both shards compile, since neither may be empty.
    for project, shard in ((whole, "1/1"), (one, "1/2"), (two, "2/2")):
        write_project(project, {"csrc/k.cu": "__global__ void k() {}"}, backend="cuda")
        hubkernels.build(project, shard=shard, **matrix)
    assert {**snapshot(one / "build"), **snapshot(two / "build")} == snapshot(whole / "build")
    address = {"repo": "me/tiny-op", "hub": tmp_path / "hub"}
    hubkernels.publish(one, build=False, dry_run=True, progress=(progress := Recorder()), **address)
    assert any("not among these: torch-stable-abi210-cu130" in note for note in progress.notes)
    joined = hubkernels.publish(one, build=False, folders=[two], **address)
    assert hubkernels.publish(whole, **matrix, **address).commit == joined.commit


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint(tmp_path):
    init(tmp_path, "my-op")
    subprocess.run(["actionlint", tmp_path / ".github/workflows/kernel.yml"], check=True)


def workflow(folder, **options):
    init(folder, "my-op", **options)
    return (folder / ".github/workflows/kernel.yml").read_text()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://example.com/org/hubkernels", "git+https://example.com/org/hubkernels@abc"),
        ("https://me:secret@example.com/org/hubkernels", ""),
        ("file:///home/me/hubkernels", ""),
    ],
)
def test_a_forks_pull_request_installs_what_the_author_did(tmp_path, monkeypatch, url, expected):
    origin = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    installed = SimpleNamespace(read_text={"direct_url.json": origin}.get)
    monkeypatch.setattr(importlib.metadata, "distribution", lambda _: installed)
    text = workflow(tmp_path)
    assert "vars." not in text
    assert yaml.safe_load(text)["env"]["HUBKERNELS"] == expected


@pytest.mark.parametrize(
    ("repo", "has_token", "said"),
    [(None, "true", "Set repo-id"), ("me/op", "false", "secret HF_TOKEN"), ("me/op", "true", "")],
)
def test_a_tag_with_nowhere_to_go_fails_before_the_build(tmp_path, repo, has_token, said):
    steps = yaml.safe_load(workflow(tmp_path, repo=repo))["jobs"]["plan"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("if") == "github.ref_type == 'tag'"]
    command = [sys.executable, "-c", script.replace("tomllib", "tomli")]  # Python 3.10 has no tomllib.
    environment = {**os.environ, "HAS_TOKEN": has_token}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (bool(done.returncode), said in done.stderr) == (bool(said), True)


def test_init_names_the_kernel_after_its_folder_and_overwrites_nothing(tmp_path):
    folder = tmp_path / "My Fast_Op"
    folder.mkdir()
    (folder / "README.md").write_text("mine")
    init(folder, repo="org/fast")
    general = load_project(folder).manifest.general
    assert (general.name, general.hub.repo_id) == ("my-fast-op", "org/fast")
    before = snapshot(folder)
    with pytest.raises(UsageError, match="exists already"):
        init(folder, "other")
    assert snapshot(folder) == before
    assert before["README.md"] == b"mine"


@pytest.mark.parametrize("options", [{"name": "3d"}, {"repo": 'a/b"\n[x]'}])
def test_init_refuses_bad_names(tmp_path, options):
    with pytest.raises(UsageError):
        init(tmp_path / "op", **options)
    assert not (tmp_path / "op").exists()


def test_the_workflow_can_publish_as_a_trusted_publisher(tmp_path):
    jobs = yaml.safe_load(workflow(tmp_path, repo="me/op"))["jobs"]
    assert [name for name, job in jobs.items() if "id-token" in job.get("permissions", {})] == ["publish"]
    environment = {**os.environ, "HAS_TOKEN": "false", "TRUSTED_PUBLISHER": "true", "GITHUB_ENV": "variables"}
    for step in [*jobs["plan"]["steps"], *jobs["publish"]["steps"]]:
        if step.get("shell") == "python":
            command = [sys.executable, "-c", step["run"].replace("tomllib", "tomli")]
            subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "variables").read_text() == "HF_OIDC_RESOURCE=kernels/me/op\n"
