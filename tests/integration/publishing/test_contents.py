"""A release is its author's own: the card, the licence, the benchmarks, the commit and the signature."""

import base64
import hashlib
import json
import shutil
import subprocess
import sys

import pytest
import torch
from support.hub import hub_in_thread
from support.projects import write_files, write_project
from support.releases import ELSEWHERE, REPO, branches, cli, contents, text, write_build, write_manifest

import hubkernels
from hubkernels.errors import ProjectError, ReleaseError
from hubkernels.hub.connection import Hub
from hubkernels.publisher.branches import announce

METADATA = f"build/{ELSEWHERE}/metadata.json"
CODE = "torch-ext/tiny_op/__init__.py"
BENCHMARK = """
import torch
from kernels.benchmark import Benchmark

SIZE = int(open("benchmarks/size.txt").read())

class Negate(Benchmark):
    def setup(self):
        self.x = torch.ones(SIZE, device=self.device)

    def benchmark_base(self):
        self.out = self.kernel.f(self.x)

    def verify_base(self):
        return -self.x
"""


@pytest.fixture
def project(tmp_path):
    return write_manifest(tmp_path / "project", source="def f(x): return -x")


def publish(project, **options):
    return hubkernels.publish(project, only=[ELSEWHERE], **options)


def command(project, *options):
    return " ".join(cli("publish", project, "--only", ELSEWHERE, *options).split())


def git(project, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=project, text=True).strip()


def commit(project, files):
    write_files(project, {".gitignore": "build*/\n", **files})
    git(project, "init", "-q")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Change")
    return git(project, "rev-parse", "HEAD")


def provenance(hub):
    return json.loads(text(hub, METADATA))["provenance"]["kernel"]


def test_the_authors_card_and_its_pictures_reach_the_branch_and_main(hub, project):
    card = "\ufeff---\r\ntags: [mine]\r\n---\r\n# Größe {{ repo_id }}\r\n![](media/a.svg) ![](gone.png)\r\n"
    write_files(project, {"media/a.svg": "<svg/>", "media/unused.svg": "<svg/>"})
    (project / "CARD.md").write_bytes(card.encode())
    assert "CARD.md shows gone.png" in command(project)
    for revision in ("v1", "main"):
        assert text(hub, "README.md", revision).startswith(f"---\ntags: [mine]\n---\n# Größe {REPO}\n")
        assert [path for path in contents(hub, revision) if "media" in path] == ["media/a.svg"]
    assert not publish(project).changes

    write_files(project, {"CARD.md": "Second.", CODE: "def f(x): return 0 - x"})
    assert publish(project).changes.removed == ["media/a.svg"]
    assert text(hub, "README.md", "main").endswith("Second.") and "media/a.svg" not in contents(hub, "main")
    hubkernels.rollback(REPO)
    assert "Größe" in text(hub, "README.md", "main") and "media/a.svg" in contents(hub, "main")


def test_a_broken_template_costs_no_build(hub, project):
    write_files(project, {"CARD.md": "{% if"})
    with pytest.raises(ProjectError, match="line 1"):
        publish(project)
    assert not (project / "build").exists()


@pytest.mark.parametrize("revision", ["v1", "main"])
@pytest.mark.parametrize("template", [{}, {"CARD.md": "{{ api }}"}], ids=["generated", "own"])
def test_a_card_that_was_edited_on_the_hub_stays_until_asked(hub, project, revision, template):
    hub.be_strict()
    publish(write_files(project, template))
    edited = "A remark.\n" + text(hub, "README.md")
    hub.upload(REPO, {"README.md": edited.encode()}, branch=revision)
    write_files(project, {CODE: "def f(x, more=1): ..."})
    output = command(project)
    assert f"ept README.md on {revision}" in output and "--overwrite-card" in output
    hubkernels.rollback(REPO)
    assert text(hub, "README.md", revision) == edited

    assert "edits" in command(project, "--overwrite-card")
    assert "more=1" in text(hub, "README.md") == text(hub, "README.md", "main")


def test_edits_that_moved_to_the_template_make_the_card_ours_again(hub, project):
    publish(project)
    card = "---\nlicense: mit\n---\nMine.\n"
    hub.upload(REPO, {"README.md": card.encode()})
    publish(write_files(project, {"CARD.md": card}))
    publish(write_files(project, {"CARD.md": card + "More."}))
    assert text(hub, "README.md", "main").endswith("More.")


def test_a_hub_that_lists_no_version_gets_no_card(hub):
    hub.api.create_repo(REPO, repo_type="kernel")
    announce(Hub(hub.url, hub.token), REPO, "v1", None)
    assert not contents(hub, "main")


def test_licences_and_benchmarks_are_carried_and_nothing_that_looks_like_them(hub, project, tmp_path):
    carried = ["LICENSE", "NOTICE.md", "COPYING.LESSER", "license.txt", "LICENSES/MIT.txt", "TRITON_LICENSE"]
    carried += ["benchmarks/size.txt", "benchmarks/shared/__init__.py"]
    left = ["license.key", "LICENSE_KEY", "LICENSE.bak", "license_check.py", "docs/LICENSE"]
    left += ["benchmarks/results.json", "benchmarks/.env"]
    write_files(project, dict.fromkeys([*carried, *left, "torch-ext/tiny_op/LICENSE"], "# Text."))
    write_files(project, {"benchmarks/benchmark.py": BENCHMARK})
    (project / "AUTHORS").symlink_to(write_files(tmp_path, {"secret": ""}) / "secret")
    assert "AUTHORS links to a place outside" in command(project)
    found = {path for path in contents(hub) if not path.startswith(("build/", "source/"))}
    others = {"README.md", "hubkernels.json", "benchmarks/benchmark.py", "notices/torch-ext/tiny_op/LICENSE"}
    assert found == {*carried, *others}
    assert "[LICENSE](LICENSE)" in text(hub, "README.md") and "LICENSE" in contents(hub, "main")

    # Only what is as we wrote it goes, in a release as in a rollback.
    hub.upload(REPO, dict.fromkeys(["NOTICE.md", "PATENTS", "benchmarks/theirs.py"], b"Theirs."))
    for name in ["LICENSE", "NOTICE.md"]:
        (project / name).unlink()
    result = publish(write_files(project, {CODE: "def f(x): ...", "COPYRIGHT": "New."}))
    assert (result.changes.removed, result.kept) == (["LICENSE"], ["NOTICE.md"])
    changes = hubkernels.rollback(REPO).changes
    assert (changes.added, changes.removed) == (["LICENSE"], ["COPYRIGHT"])
    assert {text(hub, path) for path in ["NOTICE.md", "PATENTS", "benchmarks/theirs.py"]} == {"Theirs."}


def test_the_sources_commit_is_recorded_and_a_later_one_makes_no_release(hub, project):
    first = commit(project, {})
    publish(project)
    assert provenance(hub) == {"commit": first, "dirty": False}
    second = commit(project, {"notes.md": "Unrelated."})
    assert not hubkernels.build(project, only=[ELSEWHERE]).variants[0].changed
    shutil.rmtree(project / "build")  # As in a fresh clone.
    before = branches(hub)
    assert not publish(project).changes and branches(hub) == before

    write_files(project, {"torch-ext/tiny_op/untracked.py": ""})
    assert "uncommitted changes" in command(project)
    assert provenance(hub) == {"commit": second, "dirty": True}
    third = commit(project, {})
    assert publish(project).changes.changed == [METADATA]
    assert provenance(hub) == {"commit": third, "dirty": False}
    assert hubkernels.rollback(REPO).restored == before["v1"]


def test_a_signature_made_after_the_build_is_kept_and_stays_valid(hub, project):
    commit(project, {})
    hubkernels.build(write_files(project, {CODE: "def f(x): ..."}), only=[ELSEWHERE])
    signed = (project / METADATA).read_bytes()
    assert json.loads(signed)["provenance"]["kernel"]["dirty"]
    digest = {"algorithm": "SHA2_256", "digest": base64.b64encode(hashlib.sha256(signed).digest()).decode()}
    bundle = json.dumps({"messageSignature": {"messageDigest": digest}})
    commit(write_files(project, {f"{METADATA}.sigstore": bundle}), {})
    publish(project)
    assert text(hub, METADATA).encode() == signed and text(hub, f"{METADATA}.sigstore") == bundle
    assert "Every variant is signed" in text(hub, "README.md")

    shutil.rmtree(project / "build")
    assert not publish(project).changes
    with pytest.raises(ReleaseError, match=r"signature of another metadata\.json"):
        publish(write_files(project, {f"{METADATA}.sigstore": bundle}))


@pytest.mark.parametrize("kind", ["debug", "sanitize=address", "here"])
def test_a_build_for_development_is_refused(hub, project, tmp_path, kind):
    shard = write_build(tmp_path / "shard", "", [ELSEWHERE], hubkernels={"development": [kind]})
    with pytest.raises(ReleaseError, match=rf"for development \({kind}\)"):
        publish(project, build=False, folders=[shard])


def test_verify_is_advised_only_where_it_can_work(hub, project):
    output = command(project)
    assert "has no cases" in output and "hubkernels verify" not in output
    write_manifest(
        project, source="def f(x): ...", cases="def cases(): yield Case('f', abs, (torch.ones(2),))"
    )
    assert "`hubkernels verify` in the built project" in command(project, "--pr")
    assert f"`hubkernels verify {REPO} --hub {hub.url} --version 1`" in command(project)


def test_the_stock_commands_work_on_a_release(project, tmp_path, monkeypatch):
    pytest.importorskip("tabulate")
    monkeypatch.setattr("hubkernels.publisher.publishing.try_variants", lambda *arguments: [])
    commit(project, {"benchmarks/benchmark.py": BENCHMARK, "benchmarks/size.txt": "8"})
    released = hubkernels.publish(project, hub=tmp_path / "trusting").commit
    write_files(tmp_path, {"pyproject.toml": f'[tool.kernels.dependencies]\n"{REPO}" = 1'})
    lines = [f"describe-api {REPO}", f"info {REPO}", "lock ."]
    has_device = torch.cuda.is_available() or not torch.version.cuda  # The client times on torch's backend.
    if has_device:
        lines.append(f"benchmark {REPO} --version 1 --iterations 4")
    script = f"""
import sys
from importlib.metadata import entry_points
for line in {lines}:
    sys.argv = ["kernels", *line.split()]
    entry_points(group="console_scripts")["kernels"].load()()
"""
    with hub_in_thread(tmp_path / "trusting", trust=["org"]) as hub:
        environment = hub.environment()
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    assert "Functions:\n  f\n" in output and "License: MIT" in output
    assert ("Running Negate on" in output) == has_device
    assert released in (tmp_path / "kernels.lock").read_text()


def test_the_card_lists_aliases_of_operators_with_their_schemas(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("hubkernels.publisher.publishing.try_variants", lambda *arguments: [])
    project = write_project(
        tmp_path / "compiled", {"csrc/a.cpp": '#define def(x)\ndef("relu(Tensor x) -> Tensor")'}
    )
    write_files(project, {CODE: "from ._ops import ops\nrelu = ops.relu\n__all__ = ['relu']"})
    hubkernels.publish(project, repo=REPO, machines=["x86_64"])
    assert "## Functions\n\n```python\nrelu(Tensor x) -> Tensor" in text(hub, "README.md")
