import json
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError
from support.hub import Status, hub_in_thread

from hubkernels.errors import HubError, UsageError
from hubkernels.hub.mirror import mirror
from hubkernels.server import limits

REPO, KERNEL = "org/op", {"repo_type": "kernel"}
BOTH = ("torch-cuda", "torch-universal")


@pytest.fixture
def copy(tmp_path):
    """The mirror's directory, served all along."""
    with hub_in_thread(tmp_path / "copy", trust=["org"]) as running:
        yield running


def variants(hub, revision):
    return [
        Path(entry.path).name for entry in hub.api.list_repo_tree(REPO, "build", revision=revision, **KERNEL)
    ]


def test_a_lock_file_from_before_the_last_release_resolves(hub, copy, release, command, tmp_path):
    locked = hub.upload(REPO, release(1, BOTH))
    (tmp_path / "pyproject.toml").write_text(f'[tool.kernels.dependencies]\n"{REPO}" = 1\n')
    program = Path(sys.executable).with_name("kernels")
    subprocess.run(
        [program, "lock", tmp_path], env=hub.environment(HF_HUB_CACHE=str(tmp_path / "other")), check=True
    )
    hub.upload(REPO, release(2, BOTH))
    done = command("mirror", REPO, copy.directory, "--hub", hub.url, "--only", "*-universal", "--json")
    assert json.loads(done.stdout)["variants"] == ["torch-universal"] == variants(copy, locked)
    subprocess.run([program, "download", tmp_path], env=copy.environment(token=False), check=True)
    (fetched,) = tmp_path.glob(f"cache/*/snapshots/{locked}/build/*/other.py")
    assert fetched.read_text() == "AGAIN = 1"


def test_a_whole_mirror_answers_as_its_source_does(hub, copy, release):
    hub.upload(REPO, release(1, BOTH))
    hub.upload(REPO, {"large": bytes(limits.INLINE_BYTES + 1), "empty": b""})
    hub.api.create_tag(REPO, tag="v1.0", revision="v1", **KERNEL)
    mirror(REPO, copy.directory, hub=hub.directory)

    def answers(api):
        tree = list(api.list_repo_tree(REPO, recursive=True, revision="v1", **KERNEL))
        return tree, api.list_repo_refs(REPO, **KERNEL), api.list_repo_commits(REPO, revision="v1", **KERNEL)

    assert answers(copy.api) == answers(hub.api)
    with pytest.raises(HfHubHTTPError, match="is a mirror"):
        copy.upload(REPO, {"a": b""})


def test_later_runs_fetch_only_what_is_new_and_take_nothing_away(hub, copy, release):
    hub.upload(REPO, release(1, BOTH))
    dropped = hub.upload(REPO, release(2), branch="v2")
    mirror(REPO, copy.directory, hub=hub.url, only=["*-universal"])
    assert mirror(REPO, copy.directory, hub=hub.url, only=["*-cuda"]).downloaded_files == 1
    assert variants(copy, "v1") == list(BOTH)
    hub.api.delete_branch(REPO, branch="v2", **KERNEL)
    assert mirror(REPO, copy.directory, hub=hub.url).downloaded_files == 0
    assert [ref.name for ref in copy.api.list_repo_refs(REPO, **KERNEL).branches] == ["main", "v1"]
    assert variants(copy, dropped) == ["torch-universal"]


def test_chosen_revisions_come_without_history(hub, copy, release, command):
    depends = {"kernel-depends": [{"repo-id": "org/helper", "version": 1}]}
    made = [hub.upload(REPO, release(mark, **depends)) for mark in range(3)]
    done = command(
        "mirror", REPO, copy.directory, "--hub", hub.url, "--revision", "v1", "--revision", made[0]
    )
    assert "'org/helper': mirror that too" in done.stdout
    assert [copy.api.revision_exists(REPO, each, **KERNEL) for each in (*made, "v1")] == [
        True,
        False,
        True,
        True,
    ]
    assert copy.api.repo_exists(REPO, **KERNEL)


def test_a_run_that_fails_at_any_request_leaves_the_old_release(hub, copy, release):
    old = hub.upload(REPO, release(1))
    mirror(REPO, copy.directory, hub=hub.url)
    new = hub.upload(REPO, release(2))
    for skip in range(100):
        hub.reset()
        hub.inject(Status(403), skip=skip)
        try:
            mirror(REPO, copy.directory, hub=hub.url)
            break
        except HubError:
            assert copy.api.kernel_info(REPO, revision="v1").sha == old
    assert skip > 5 and copy.api.kernel_info(REPO, revision="v1").sha == new


def test_damaged_contents_are_not_copied(hub, copy, monkeypatch):
    monkeypatch.setattr("hubkernels.retrying.PAUSES", ())
    hub.upload(REPO, {"a": b"right"})
    next(hub.directory.glob("blobs/*")).write_bytes(b"wrong")
    with pytest.raises(HubError, match="other contents"):
        mirror(REPO, copy.directory, hub=hub.url)
    assert not list(copy.directory.glob("blobs/*"))


def test_a_private_repo_stays_private(hub, copy):
    hub.upload(REPO, {"a": b""}, private=True)
    mirror(REPO, copy.directory, hub=hub.directory)
    assert copy.api.repo_exists(REPO, **KERNEL)
    assert not HfApi(copy.url, token=False).repo_exists(REPO, **KERNEL)


def test_mistakes_are_named(hub, copy, release):
    hub.upload(REPO, release(1))
    with pytest.raises(UsageError, match="Its variants: torch-universal"):
        mirror(REPO, copy.directory, hub=hub.url, only=["*rocm*"])
    with pytest.raises(HubError, match="no such branch"):
        mirror(REPO, copy.directory, hub=hub.url, revisions=["v9"])
    own = copy.upload(REPO, {"a": b""})
    with pytest.raises(UsageError, match="was published to this directory"):
        mirror(REPO, copy.directory, hub=hub.url)
    assert copy.api.kernel_info(REPO, revision="v1").sha == own
