"""`publish` from a project to a loaded kernel, with the real builder, checks and fresh processes."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import torch
import yaml
from huggingface_hub import close_session
from support.hub import Status
from support.releases import ELSEWHERE, HERE, REPO, branches, cli, contents, text, write_build, write_manifest

import hubkernels
from hubkernels.benchmark.report import BenchReport, Row
from hubkernels.errors import CheckError, HubError, ReleaseError, UsageError, VerifyError
from hubkernels.hub.connection import open_hub
from hubkernels.hub.locate import locate

SOURCE = '''
    """Scales <b>tensors</b>."""
    import torch

    __all__ = ["scale"]

    class _Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x, factor):
            context.factor = factor
            return x * factor  # forward

        @staticmethod
        def backward(context, grad):
            return grad * context.factor, None

    def scale(x: torch.Tensor, factor: float = 2.0) -> torch.Tensor:
        """Multiplies."""
        return _Scale.apply(x, factor)
'''
CASES = """
    def cases():
        yield Case("scale", lambda x, factor: x * factor, (torch.randn(0, 4), 3.0))
        yield Case("scale", lambda x, factor: x * factor, (torch.randn(3, 4), 3.0), backward=True)

    def benchmarks():
        yield Benchmark("scale", "small", lambda device: (torch.randn(64, device=device),), lambda x: x * 2)
"""


@pytest.fixture
def project(tmp_path):
    return write_manifest(tmp_path / "prójèct x", source=SOURCE, cases=CASES)


def run_example(markdown):
    scope = {}
    exec(re.search(r"```python\n(.*?)```", markdown, re.DOTALL)[1], scope)
    return scope


def test_a_project_is_built_verified_published_and_loaded_back(hub, project, capfd):
    result = hubkernels.publish(project)
    assert capfd.readouterr() == ("", "")
    assert result.commit == branches(hub)["v1"] and result.setup == [f"export HF_ENDPOINT={hub.url}"]
    assert [each.variant for each in result.verified] == [result.loaded_back.variant] == [HERE]
    assert "2 passed on cpu" in result.loaded_back.summary
    assert {"golden.safetensors", "cases/tiny.py", "build/torch-cuda/_ops.py"} <= set(contents(hub))
    assert not any("pycache" in path for path in contents(hub))

    card = text(hub, "README.md")
    assert yaml.safe_load(card.split("---")[1]) == {"library_name": "kernels", "license": "mit"}
    assert "def scale(x: torch.Tensor, factor: float = 2.0) -> torch.Tensor:" in card and "<b>" not in card
    scope = run_example(card)
    assert result.example in card and scope["x"].numel() and torch.equal(scope["result"], scope["x"] * 3)

    with locate(REPO, hub.url, fitting=True) as folder:
        assert [path.parent.name for path in folder.glob("build/*/metadata.json")] == [HERE]
        assert (folder / "golden.safetensors").exists()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("x * factor  # forward", "x * factor + 1", "the result"),
        ("grad * context.factor", "grad", "the gradient of"),
        ("x * factor  # forward", "__import__('os').abort()", "ended the process that ran it, with signal 6"),
    ],
    ids=["forward", "backward", "crash"],
)
def test_a_broken_kernel_is_not_published(hub, project, right, wrong, message):
    write_manifest(project, source=SOURCE.replace(right, wrong))
    with pytest.raises(VerifyError, match=message):
        hubkernels.publish(project)
    assert not hub.api.repo_exists(REPO, repo_type="kernel")


def test_a_broken_variant_is_found_although_this_machine_prefers_another(hub, project):
    hubkernels.build(project, only=[HERE])
    write_build(project, "def scale(x, factor=2.0): return x", ["torch-universal"])
    with pytest.raises(VerifyError, match="torch-universal: "):
        hubkernels.publish(project, build=False)


def test_a_variant_that_fails_the_check_is_not_published(hub, project):
    hubkernels.build(project)
    (project / "build" / ELSEWHERE / "extra.py").write_text("")
    with pytest.raises(CheckError, match=r"\[digest\] extra.py"):
        hubkernels.publish(project, build=False)


def test_a_release_that_fails_to_load_back_says_how_to_roll_back(hub, tmp_path):
    project = write_manifest(tmp_path / "project")
    hub.inject(Status(403), match="/resolve/.*__init__.py")
    with pytest.raises(VerifyError, match=r"is on the hub as [0-9a-f]{40}(.|\n)*hubkernels rollback"):
        hubkernels.publish(project)


def test_the_command_says_when_nothing_runs_here_and_when_nothing_changed(project, tmp_path):
    command = ["publish", project, "--only", ELSEWHERE, "--hub", tmp_path / "my hub"]
    assert f"added    build/{ELSEWHERE}/__init__.py" in cli(*command, "--dry-run")
    assert not (tmp_path / "my hub").exists()
    output = cli(*command)
    assert "This machine can run none of the variants" in output
    assert f"hubkernels serve '{tmp_path}/my hub' &" in output
    assert f'get_kernel("{REPO}", version=1, trust_remote_code=True)' in output
    assert "Nothing to do" in cli(*command)

    write_manifest(project, source=SOURCE + "    # Changed.")
    proposed = json.loads("{" + cli(*command, "--pr", "--json").partition("{")[2])
    assert proposed["pull_request"] == "refs/pr/1" and 'revision="refs/pr/1"' in proposed["example"]
    cli(*command)
    assert "Rolled back v1" in cli("rollback", REPO, "--hub", tmp_path / "my hub")


def test_a_refused_token_is_a_short_message_and_the_release_stays(hub, project):
    hubkernels.publish(project, only=[ELSEWHERE])
    before = branches(hub)
    write_manifest(project, source=SOURCE + "    # Changed.")
    command = [sys.executable, "-m", "hubkernels", "publish", project, "--only", ELSEWHERE]
    ended = subprocess.run(
        command, env=hub.environment(HF_TOKEN="hf_expired"), capture_output=True, text=True
    )
    cause, remedy = ended.stderr.splitlines()[-2:]
    assert (ended.returncode, ended.stdout, branches(hub)) == (HubError.exit_code, "", before)
    assert cause.startswith(f"error: Cannot write to {REPO}") and "set HF_TOKEN" in remedy
    assert "Traceback" not in ended.stderr and "hf_expired" not in ended.stderr


@pytest.fixture
def nothing_runs(monkeypatch):
    """For tests of what is joined, which need no fresh process."""
    monkeypatch.setattr("hubkernels.publisher.publishing.try_variants", lambda *arguments: [])


@pytest.mark.slow
def test_shards_from_separate_folders_join_into_the_same_release(hub, project, tmp_path, nothing_runs):
    shards = [shutil.copytree(project, tmp_path / "shards" / str(part)) for part in (1, 2)]
    for part, folder in enumerate(shards, start=1):
        hubkernels.build(folder, shard=f"{part}/2")
    joined = hubkernels.publish(project, build=False, folders=[shards[0], shards[1] / "build"])
    assert joined.variants == {"torch-cpu": "added", "torch-cuda": "added"}
    assert not hubkernels.publish(project, build=False, folders=[tmp_path / "shards"]).changes
    assert not hubkernels.publish(project).changes

    write_manifest(shards[1], source=SOURCE + "    # Changed.")
    hubkernels.build(shards[1], shard="2/2")
    with pytest.raises(ReleaseError, match="were built from different sources"):
        hubkernels.publish(shards[0], build=False, folders=[shards[1]])


def test_variants_built_elsewhere_are_published_beside_ours_and_stale_ones_are_not(
    hub, project, tmp_path, nothing_runs
):
    hubkernels.build(project)
    metal, rocm = "torch210-metal-aarch64-darwin", "torch-rocm"
    write_build(project, "def scale(x, factor=2.0): ...", [metal], backend="metal")
    write_build(project, "", ["torch28-cxx11-cu126-x86_64-linux"])
    write_build(tmp_path / "amd", "def scale(x, factor=2.0): ...", [rocm], archs=["gfx942"])
    result = hubkernels.publish(project, folders=[tmp_path / "amd" / "build" / rocm])
    assert set(result.variants) == {"torch-cpu", "torch-cuda", metal, rocm}
    assert f"| {metal} | torch 2.10 | Metal | aarch64 darwin |" in text(
        hub, "README.md"
    ) and "gfx942" in text(hub, "README.md")

    write_build(tmp_path / "other", "", [rocm], version=2)
    with pytest.raises(ReleaseError, match="is version 2 of tiny-op, and the project is version 1"):
        hubkernels.publish(project, folders=[tmp_path / "other"])


def test_a_benchmark_stays_on_the_card_as_long_as_its_variant(hub, project, tmp_path, nothing_runs):
    row = Row("scale", "small", "forward", 512, {"floor": 1.0, "kernel": 1.25}, {})
    report = BenchReport("tiny-op", ELSEWHERE, "cuda", "Test GPU 9", "torch", ["floor", "kernel"], [row])
    (tmp_path / "report.json").write_text(report.to_json())
    with pytest.raises(UsageError, match="not in this release"):
        hubkernels.publish(project, only=[HERE], bench=tmp_path / "report.json")
    hubkernels.publish(project, bench=tmp_path / "report.json")
    card = text(hub, "README.md", "main")
    assert "Test GPU 9" in card and "| 1.250 |" in card and "](benchmark/plot.svg)" in card
    assert "<svg" in text(hub, "benchmark/plot.svg", "main")

    assert not hubkernels.publish(project).changes
    write_manifest(project, source=SOURCE + "    # Changed.")
    assert "benchmark/plot.svg" in hubkernels.publish(project).changes.removed
    assert "Benchmark" not in text(hub, "README.md") and "benchmark/plot.svg" not in contents(hub, "main")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repo": "no-org"}, "ORG/NAME"),
        ({"build": False}, "no built variant to publish"),
        ({"build": False, "archs": ["9.0"]}, "nothing is built"),
        ({"folders": ["nowhere"]}, "no built variant in nowhere"),
        ({"folders": ["~no-such-user/x"]}, "no built variant in ~no-such-user/x"),
        ({"hub": "localhost:8765"}, "neither a URL nor a directory"),
        ({"hub": "ftp://localhost"}, "not of the form"),
        ({"hub": "http://me:secret@localhost"}, "A token goes in HF_TOKEN"),
        ({"bench": "nowhere.json"}, "cannot be read"),
    ],
)
def test_wrong_options_are_refused_before_any_build(hub, project, options, message):
    with pytest.raises(UsageError, match=message) as error:
        hubkernels.publish(project, **options)
    assert not (project / "build").exists() and "secret" not in str(error.value)


def test_a_directory_is_reached_behind_a_proxy_and_in_offline_mode(hub, project, tmp_path, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "example.invalid")
    monkeypatch.setenv("http_proxy", hub.url)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    close_session()
    hub.inject(Status(502))
    assert hubkernels.publish(project, hub=tmp_path / "local").loaded_back
    assert hub.requests == []


def test_the_saved_login_goes_only_to_the_default_hub(hub, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr("hubkernels.hub.connection.get_token", lambda: "hf_saved")
    with open_hub() as default, open_hub(hub.direct_url) as other:
        assert (default.token, other.token) == ("hf_saved", None) and "hf_saved" not in repr(default)
