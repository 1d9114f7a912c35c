"""Publishing and rolling back replace only what they made, and name it. All through the public commands."""

import os
import shutil

import pytest
from huggingface_hub import CommitOperationAdd
from support.hub import Late, Status
from support.releases import ELSEWHERE, REPO, branches, cli, contents, text, write_build, write_manifest

import hubkernels
from hubkernels.errors import HubError, HubkernelsError, ProjectError, ReleaseError, UsageError
from hubkernels.publisher.rollback import rollback

CODE = f"build/{ELSEWHERE}/__init__.py"
CASE = "def cases(): yield Case('f', torch.neg, (torch.ones(2),))"


@pytest.fixture
def project(tmp_path):
    return write_manifest(tmp_path / "project", source="def f(x): return 'good'")


def publish(project, word="good", **options):
    (project / "torch-ext/tiny_op/__init__.py").write_text(f"def f(x): return {word!r}")
    return hubkernels.publish(project, only=[ELSEWHERE], **options)


def command(project, *options):
    return cli("publish", project, "--only", ELSEWHERE, *options)


@pytest.mark.parametrize(
    ("path", "strict"),
    [("README.md", False), ("README.md", True), ("source/NOTICE", True), ("build/torch-metal/a.py", False)],
)
def test_rollback_after_an_edit_by_hand_restores_the_good_code(hub, project, path, strict):
    if strict:
        hub.be_strict()
    publish(project)
    publish(project, "bad")
    hub.upload(REPO, {path: b"# By hand."})
    result = rollback(REPO, hub=hub.url)
    assert "good" in text(hub, CODE) and text(hub, path) == "# By hand." and result.kept == [path]
    with pytest.raises(ReleaseError, match="no earlier release"):
        rollback(REPO, hub=hub.url)


def test_rollback_passes_over_a_release_with_the_same_code(hub, project):
    publish(project)
    publish(project, "bad")
    assert publish(project, "bad", source=False).changes
    rollback(REPO, hub=hub.url)
    assert "good" in text(hub, CODE)


def test_rollback_says_when_it_cannot_change_the_code(hub, project):
    publish(project)
    publish(project, source=False)
    assert "so the variants stay" in cli("rollback", REPO) and "source/build.toml" in contents(hub)


def test_rollback_undoes_another_tools_upload(hub, project, tmp_path):
    publish(project, "old")
    publish(project)
    hub.upload(REPO, write_build(tmp_path / "other", "def f(x): return 'bad'", [ELSEWHERE]))
    rollback(REPO, hub=hub.url)
    assert "good" in text(hub, CODE)


def test_files_added_by_hand_are_kept_and_what_goes_is_named(hub, project):
    write_manifest(project, cases=CASE)
    (project / "torch-ext/tiny_op/old.py").write_text("")
    shutil.copy(project / "cases/tiny.py", project / "cases/edited.py")
    publish(project)
    theirs = ["cases/README.md", "cases/more.py", "cases/edited.py", "source/NOTICE", "benchmark/plot.svg"]
    hub.upload(REPO, dict.fromkeys([*theirs, "source/build.toml"], b"# Mine."))

    shutil.rmtree(project / "cases")
    (project / "torch-ext/tiny_op/old.py").unlink()
    output = command(project)
    assert all(text(hub, path) == "# Mine." and f"kept     {path}" in output for path in theirs)
    for path in ["cases/tiny.py", "source/torch-ext/tiny_op/old.py", f"build/{ELSEWHERE}/old.py"]:
        assert path not in contents(hub) and f"removed  {path}" in output
    assert "changed  source/build.toml  (overwrites what someone else wrote)" in output
    assert "Nothing to do" in command(project)


def test_a_readme_that_is_no_card_of_ours_stays_on_main_and_on_the_branch(hub, project):
    hub.upload(REPO, {"README.md": b"About me.", "benchmark/plot.svg": b"<svg/>"}, branch="main")
    before = contents(hub, "main")
    assert "Kept README.md on main" in command(project)
    assert contents(hub, "main") == before and "## Usage" in text(hub, "README.md")
    hub.upload(REPO, {"README.md": b"My own card."})
    assert publish(project, "new").kept == ["README.md"] and text(hub, "README.md") == "My own card."


def test_a_signature_stays_as_long_as_its_variant(hub, project):
    publish(project)
    signature = f"build/{ELSEWHERE}/metadata.json.sigstore"
    hub.upload(REPO, {signature: b"{}"})
    assert not publish(project).changes
    assert signature in publish(project, "new").changes.removed


def test_only_our_own_drafts_are_deleted(hub, project):
    hub.upload(REPO, {"notes": b"mine"}, branch="hubkernels-draft-v1--mine")
    publish(project)
    assert set(branches(hub)) == {"main", "v1", "hubkernels-draft-v1--mine"}


@pytest.mark.parametrize("version", [1, 2])
def test_the_repository_of_another_kernel_is_refused_before_the_build(hub, project, tmp_path, version):
    hub.upload(REPO, write_build(tmp_path / "other", "def f(x): ...", [ELSEWHERE], name="other-op"))
    write_manifest(project, version=version)
    with pytest.raises(ReleaseError, match=r"other-op.*tiny-op: the names differ"):
        publish(project, allow_breaking=True)
    assert not (project / "build").exists()
    assert publish(project, allow_breaking=True, prune=True).changes


@pytest.mark.parametrize("link", ["cases/_settings.py", "cases", "build.toml", "variant", "from"])
def test_a_link_that_leaves_the_project_is_refused(hub, project, tmp_path, link):
    write_manifest(project, cases=CASE)
    (project / "cases/_settings.py").write_text("SECRET = 1")
    options, inside = {}, project / link
    if link in ("variant", "from"):
        built = write_build(project if link == "variant" else tmp_path / "shard", "", [ELSEWHERE])
        options, inside = {"build": False, "folders": [built]}, built / CODE
    inside.symlink_to(inside.rename(tmp_path / "outside"))
    with pytest.raises(ProjectError, match="outside the project"):
        publish(project, **options)
    assert not hub.api.repo_exists(REPO, repo_type="kernel")


def test_a_link_within_the_project_is_followed(hub, project):
    write_manifest(project, cases=CASE)
    (project / "cases/tiny.py").symlink_to((project / "cases/tiny.py").rename(project / "shared.py"))
    publish(project)
    assert CASE in text(hub, "cases/tiny.py")


def test_a_commits_title_stays_text(hub, project):
    publish(project)
    title, where = "\x1b[2J\x1b]0;owned\x07", {"repo_type": "kernel", "revision": "v1"}
    hub.api.create_commit(REPO, [CommitOperationAdd("notes", b"")], commit_message=title, **where)
    with pytest.raises(UsageError, match="owned") as error:
        rollback(REPO, hub=hub.url, to="nothing")
    assert str(error.value).replace("\n", "").isprintable()


def test_a_first_release_lands_although_every_commit_is_answered_with_504(hub, project):
    hub.inject(Late(), match="/commit/")
    assert publish(project).commit == branches(hub)["v1"]
    assert set(branches(hub)) == {"main", "v1"} and text(hub, "README.md", "main") == text(hub, "README.md")


@pytest.mark.parametrize("status", [403, 500])
def test_a_draft_that_the_hub_will_not_delete_stops_nothing(hub, project, status):
    hub.inject(Status(status), match="DELETE")
    assert "The hub kept the branch hubkernels-draft-v1--" in command(project)
    publish(project, "new")
    assert text(hub, "README.md", "main") == text(hub, "README.md") and len(branches(hub)) == 3


def test_a_tag_in_the_place_of_the_branch_is_named_before_the_build(hub, project):
    hub.api.create_repo(REPO, repo_type="kernel")
    hub.api.create_tag(REPO, repo_type="kernel", tag="v1")
    with pytest.raises(ReleaseError, match="has a tag named v1"):
        publish(project)
    assert set(branches(hub)) == {"main"} and not (project / "build").exists()


@pytest.mark.parametrize("lack", ["a token", "a token to update", "approval"])
def test_what_the_hub_will_refuse_is_found_before_the_build(hub, project, monkeypatch, lack):
    if lack == "approval":
        hub.inject(Status(403), match="/repos/create")
    else:
        monkeypatch.setenv("HF_TOKEN", "")
    if lack == "a token to update":
        hub.api.create_repo(REPO, repo_type="kernel")
    with pytest.raises(HubError, match="Request Kernels Creation" if lack == "approval" else "HF_TOKEN"):
        publish(project)
    assert not (project / "build").exists()
    assert publish(project, dry_run=True).changes


def test_the_card_names_the_oldest_client_and_gpu_and_says_that_it_is_unsigned(hub, project):
    write_build(project, "", ["torch-cuda"], archs=["7.5", "9.0+PTX"])
    hubkernels.publish(project, build=False)
    card = text(hub, "README.md")
    assert "kernels>=0.15" in card and "compute capability 7.5 (Turing: T4" in card and "is unsigned" in card


@pytest.mark.parametrize("full", ["hubkernels-", "card.md", "golden.safetensors"])
def test_a_full_temporary_folder_is_a_clear_error(hub, project, monkeypatch, full):
    write_manifest(project, cases=CASE)
    publish(project)

    def failing(real):
        def call(path, *arguments, **options):
            if str(path).rpartition("/")[2].startswith(full):
                raise OSError(28, "No space left on device", str(path))
            return real(path, *arguments, **options)

        return call

    monkeypatch.setattr("os.mkdir", failing(os.mkdir))
    monkeypatch.setattr("pathlib.Path.write_bytes", failing(type(project).write_bytes))
    with pytest.raises(HubkernelsError, match=r"No space left(.|\n)*TMPDIR"):
        publish(project, "new")
    if full == "hubkernels-":
        with pytest.raises(HubkernelsError, match="TMPDIR"):
            rollback(REPO, hub=hub.url)


@pytest.mark.parametrize("word", ["good", "new"])
@pytest.mark.parametrize("damage", ["emptied", "missing"])
def test_publishing_again_mends_a_hub_directory(hub, project, damage, word):
    write_manifest(project, cases=CASE)
    publish(project, hub=hub.directory)
    for blob in (hub.directory / "blobs").iterdir():
        blob.write_bytes(b"") if damage == "emptied" else blob.unlink()
    publish(project, word, hub=hub.directory)
    assert word in text(hub, CODE) and "## Usage" in text(hub, "README.md", "main")
    for path in contents(hub).keys() - {"golden.safetensors"}:
        assert text(hub, path)
