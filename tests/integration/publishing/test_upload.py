"""What reaches the branch, and what the hub's failures and refusals turn into."""

import kernels
import pytest
from huggingface_hub import constants
from support.hub import Cut, Hang, Status
from support.releases import REPO, branches, client_of, contents, release, text

from hubkernels import get_kernel
from hubkernels.errors import HubError, ReleaseError, UsageError
from hubkernels.publisher.rollback import rollback

BOTH = ["torch-universal", "torch-cuda"]
API = "def f(x): return {}\n"


def stock(**pin):
    return kernels.get_kernel(REPO, trust_remote_code=True, **(pin or {"version": 1}))


def writes(hub):
    return [each for each in hub.requests if each.method not in ("GET", "HEAD")]


@pytest.mark.parametrize("xet", [True, False])
def test_unchanged_files_are_not_sent_and_an_unchanged_release_makes_no_commit(hub, xet, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", not xet)
    files = {"small.bin": b"s" * 200_000, "large.bin": b"l" * 6_000_000}
    release(hub, API.format(1), files=files)
    before = branches(hub)
    hub.reset()
    again = release(hub, API.format(1), files=files)
    assert (writes(hub), branches(hub), again.commit) == ([], before, before["v1"])
    assert not again.plan.changes and again.plan.variants == {"torch-universal": "unchanged"}

    changed = release(hub, API.format(2), files=files).plan.changes
    assert changed.changed == ["build/torch-universal/__init__.py", "build/torch-universal/metadata.json"]
    assert hub.received_bytes < 10_000 and stock().f(0) == 2


def test_other_variants_are_kept_until_pruned_and_other_files_always(hub):
    release(hub, API.format(1), BOTH, files={"old.py": ""})
    hub.upload(REPO, {"LICENSE": b"MIT"})
    assert release(hub, API.format(2)).plan.variants == {"torch-universal": "changed", "torch-cuda": "kept"}
    assert "build/torch-cuda/old.py" in contents(hub) and "build/torch-universal/old.py" not in contents(hub)
    assert "| torch-cuda |" in text(hub, "README.md")

    assert release(hub, API.format(2), prune=True).plan.variants == {
        "torch-universal": "unchanged",
        "torch-cuda": "pruned",
    }
    assert set(contents(hub)) == {
        "LICENSE",
        "README.md",
        "hubkernels.json",
        "build/torch-universal/__init__.py",
        "build/torch-universal/metadata.json",
    }
    assert "torch-cuda" not in text(hub, "README.md")


def test_a_new_version_starts_clean_and_main_shows_the_newest_card(hub):
    release(hub, API.format(1), BOTH)
    release(hub, "def g(): ...", version=2)
    release(hub, API.format(3), BOTH)
    assert not any("torch-cuda" in path for path in contents(hub, "v2"))
    assert text(hub, "README.md", "main") == text(hub, "README.md", "v2") != text(hub, "README.md", "v1")


def test_a_dry_run_shows_the_changes_and_writes_nothing(hub):
    assert "README.md" in release(hub, API.format(1), dry_run=True).plan.changes.added
    assert writes(hub) == []
    release(hub, API.format(1))
    hub.reset()
    planned = release(hub, API.format(2), BOTH, dry_run=True)
    assert writes(hub) == [] and planned.commit is None
    assert planned.plan.changes == release(hub, API.format(2), BOTH).plan.changes


def test_a_pull_request_moves_no_branch(hub):
    first = release(hub, API.format(1), pr=True)
    assert set(branches(hub)) == {"main"} and stock(revision=first.pull_request).f(0) == 1
    release(hub, API.format(1))
    before = branches(hub)
    second = release(hub, API.format(2), pr=True)
    assert branches(hub) == before and stock(revision=second.pull_request).f(0) == 2 and stock().f(0) == 1


def test_private_is_private_or_refused(hub, tmp_path):
    release(hub, API.format(1), private=True)
    release(hub, API.format(2))
    with client_of(hub.url, tmp_path / "stranger"), pytest.raises(HubError, match="If it is private"):
        get_kernel(REPO, trust_remote_code=True)
    hub.api.delete_repo(REPO, repo_type="kernel")
    release(hub, API.format(1))
    with pytest.raises(ReleaseError, match="exists and is public"):
        release(hub, API.format(2), private=True)
    assert stock().f(0) == 1


def test_this_machines_client_sees_a_release_at_once(hub):
    for value in (1, 2):
        release(hub, API.format(value))
        assert get_kernel(REPO, trust_remote_code=True).f(0) == value


def test_the_guard_refuses_a_break_and_names_the_next_free_version(hub):
    release(hub, API.format(1))
    release(hub, API.format(1), version=2)
    before = branches(hub)
    with pytest.raises(ReleaseError, match=r"f now requires y \(torch-universal\)\n.*`version = 3`"):
        release(hub, "def f(x, y): ...")
    assert branches(hub) == before
    release(hub, "def f(x, y): return 5", allow_breaking=True)
    assert stock().f(0, 0) == 5


def test_the_guard_refuses_an_addition_that_leaves_a_variant_behind(hub):
    release(hub, API.format(1), BOTH)
    more = API.format(1) + "def g(): ..."
    with pytest.raises(ReleaseError, match=r"g is new, and would be missing from torch-cuda\n.*--prune"):
        release(hub, more)
    release(hub, more, dry_run=True, prune=True)
    release(hub, more, BOTH)
    assert hasattr(stock(), "g")


def test_the_guard_refuses_to_drop_a_gpu(hub):
    release(hub, "", ["torch-cuda"], archs=["8.0", "9.0"])
    with pytest.raises(ReleaseError, match=r"no longer runs on GPUs of 8\.0, 8\.6"):
        release(hub, "", ["torch-cuda"], archs=["9.0"])


def test_version_0_promises_nothing_and_a_broken_variant_can_be_replaced(hub):
    release(hub, API.format(1), version=0)
    release(hub, "", version=0)
    hub.upload(REPO, {"build/torch-universal/__init__.py": b"def (", "build/junk/metadata.json": b"\xff"})
    release(hub, API.format(1))
    assert stock().f(0) == 1


def test_failures_are_retried_as_the_hub_asks(hub):
    release(hub, API.format(1))
    hub.inject(Status(429, {"Retry-After": "17"}), match="/refs", times=1)
    hub.inject(Status(429, {"RateLimit": '"api";r=0;t=99'}), match="/commit/", times=1)
    hub.inject(Status(502), match="/commit/", skip=1, times=1)
    hub.inject(Status(502), match="/preupload/", times=1)  # huggingface_hub waits for this one.
    release(hub, API.format(2), BOTH)
    assert stock().f(0) == 2 and len(hub.pauses) == 3
    assert [int(pause) for pause in hub.pauses if pause > 5] == [17, 99]


def test_a_commit_whose_answer_is_lost_is_not_made_twice(hub):
    release(hub, API.format(1))
    before = len(hub.api.list_repo_commits(REPO, repo_type="kernel", revision="v1"))
    hub.inject(Cut("done"), match="/commit/v1", times=1)
    done = release(hub, API.format(2))
    assert len(hub.api.list_repo_commits(REPO, repo_type="kernel", revision="v1")) == before + 1
    assert done.commit == branches(hub)["v1"] and done.plan.variants == {"torch-universal": "changed"}


def test_a_hub_that_hangs_is_given_up_on(hub, monkeypatch):
    monkeypatch.setattr("hubkernels.hub.connection.SILENCE_SECONDS", 0.05)
    hub.inject(Hang())
    with pytest.raises(HubError, match="no answer in time"):
        release(hub, "")


@pytest.mark.parametrize(
    ("fault", "match", "message"),
    [
        (Status(401), "POST", "did not get a token that it accepts(.|\n)*HF_TOKEN"),
        (Status(403), "/commit/", "does not allow you to write to(.|\n)*--pr"),
        (Status(429, {"Retry-After": "3600"}), "/commit/", "try again in 3600 s"),
        (Status(507), "/commit/", "507: injected fault"),
        (Status(400), "/preupload/", "400: injected fault"),
    ],
)
def test_a_refusal_is_explained_at_once_and_the_release_stays(hub, fault, match, message):
    release(hub, API.format(1))
    hub.inject(fault, match=match)
    with pytest.raises(HubError, match=message) as error:
        release(hub, API.format(2), BOTH)
    assert hub.pauses == [] and hub.token not in str(error.value) and stock().f(0) == 1


def test_403_on_creating_names_the_approval(hub):
    hub.inject(Status(403), match="/repos/create")
    with pytest.raises(HubError, match=r"does not allow you to create(.|\n)*Request Kernels Creation"):
        release(hub, "")


def test_a_name_that_a_model_has_is_explained(hub):
    hub.upload("org/stand-in", {"file": b"The embedded hub holds no models, but describes a kernel alike."})
    hub.inject(Status(307, {"Location": "/api/kernels/org/stand-in"}), match="GET /api/models/")
    hub.inject(Status(409), match="/repos/create")
    with pytest.raises(HubError, match="of type model, not of type kernel"):
        release(hub, "")


def test_each_rollback_goes_one_release_further_back(hub):
    first = release(hub, API.format(1), files={"large.bin": b"1" * 6_000_000}).commit
    release(hub, API.format(2))
    third = release(hub, API.format(3), BOTH).commit
    assert rollback(REPO, hub=hub.url, dry_run=True).changes.removed and stock().f(0) == 3

    for value in (2, 1):
        result = rollback(REPO, hub=hub.url)
        assert stock().f(0) == value and contents(hub) == contents(hub, result.restored)
        assert text(hub, "README.md", "main") == text(hub, "README.md")
    assert result.restored == first and stock(revision=third).f(0) == 3  # A lock file still resolves.
    with pytest.raises(ReleaseError, match="no earlier release"):
        rollback(REPO, hub=hub.url)
    rollback(REPO, hub=hub.directory, to=third[:8])
    assert stock().f(0) == 3
    with pytest.raises(UsageError, match=f"does not name one commit(.|\n)*{third[:12]}"):
        rollback(REPO, hub=hub.url, to="main")


def test_a_rollback_skips_a_release_that_was_withdrawn(hub):
    release(hub, API.format(1))
    release(hub, API.format(2))
    rollback(REPO, hub=hub.url)
    release(hub, API.format(3))
    hub.inject(Cut("done"), match="/commit/v1", times=1)
    rollback(REPO, hub=hub.url)
    assert stock().f(0) == 1


def test_a_rollback_does_not_undo_a_release_that_it_has_not_seen(hub):
    release(hub, API.format(1))
    release(hub, API.format(2))
    hub.inject(lambda request: release(hub, API.format(3)) and None, match="/commit/v1", times=1)
    with pytest.raises(ReleaseError, match="nothing was rolled back"):
        rollback(REPO, hub=hub.url)
    assert stock().f(0) == 3
