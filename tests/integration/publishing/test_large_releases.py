"""Releases of several commits, on a hub that is as strict as huggingface.co is documented to be."""

import re

import kernels
import pytest
from support.hub import Late, Status
from support.releases import REPO, WRITE, branches, contents, cut_off, release, text

from hubkernels import retrying, rollback
from hubkernels.errors import HubError, ReleaseError
from hubkernels.publisher import commits

pytestmark = pytest.mark.slow

NAMES = ["torch-cpu", "torch-cuda", "torch-rocm"]


def publish(hub, number, names=NAMES, size=4, **options):
    """Each variant has `size` files, and no file is the same in two releases."""
    files = {f"tuning/{place}.json": f"[{number}, {place % 3}]" for place in range(size - 2)}
    return release(hub, f"NUMBER = {number}", names, files=files, **options)


def variants(hub, revision="v1"):
    found = {}
    for path, content in contents(hub, revision).items():
        if path.startswith("build/"):
            found.setdefault(path.split("/")[1], {})[path] = content
    return found


def history(hub):
    """Oldest first, past the proxy that refuses this call."""
    return hub.api.list_repo_commits(REPO, repo_type="kernel", revision="v1")[::-1]


def assert_whole(state, *releases):
    for name, files in state.items():
        assert files in [each.get(name) for each in releases]


def loaded():
    return kernels.get_kernel(REPO, version=1, trust_remote_code=True).NUMBER


@pytest.fixture
def strict(hub, monkeypatch):
    """In small: a batch holds one variant."""
    hub.be_strict(files=6)
    monkeypatch.setattr(commits, "BATCH_FILES", 6)
    return hub


@pytest.fixture
def no_second_chance(monkeypatch):
    monkeypatch.setattr(retrying, "PAUSES", ())


def test_2400_files_land_and_are_updated(hub):
    hub.be_strict(seconds_per_file=0.25)  # A variant's commit outlasts the gateway, and is applied.
    names = [
        f"torch{torch}-cxx11-cu{cuda}-x86_64-linux" for torch in (210, 211, 212, 213) for cuda in (126, 130)
    ]
    first = publish(hub, 1, names, size=300).commit
    old, start = variants(hub), len(history(hub))
    assert sum(map(len, old.values())) == 2400 and branches(hub)["v1"] == first

    publish(hub, 2, names, size=300)
    new, update = variants(hub), history(hub)[start:]
    assert all(old[name].items().isdisjoint(new[name].items()) for name in names) and len(update) > len(names)
    assert_whole(variants(hub, update[len(update) // 2].commit_id), old, new)
    assert rollback(REPO, hub=hub.url, dry_run=True).restored == first


def test_a_first_release_survives_a_kill_at_every_write_and_resumes(strict, no_second_chance):
    hub = strict
    publish(hub, 1)
    whole, writes = contents(hub), sum(bool(re.match(WRITE, " ".join(each))) for each in hub.requests)
    commits_needed = len(history(hub))
    for write in range(writes):
        hub.api.delete_repo(REPO, repo_type="kernel")
        assert cut_off(hub, write, "done", lambda: publish(hub, 1), match=WRITE)
        if hub.api.repo_exists(REPO, repo_type="kernel") and "v1" in branches(hub):
            assert contents(hub) == whole
        publish(hub, 1)
        assert contents(hub) == whole and text(hub, "README.md", "main") == text(hub, "README.md")
        assert len(branches(hub)) == 3 and len(history(hub)) <= commits_needed


@pytest.mark.parametrize("then", ["publish", "rollback"])
def test_an_update_survives_a_kill_at_every_write(strict, no_second_chance, then):
    hub = strict
    publish(hub, 0)
    good = publish(hub, 1).commit
    hub.reset()
    publish(hub, 2)
    writes = [place for place, each in enumerate(hub.requests) if "/commit/" in each.path]
    old, new, halfway = variants(hub, good), variants(hub), 0
    assert len(writes) > 2
    for write in range(len(writes)):
        rollback(REPO, hub=hub.url, to=good)
        cut_off(hub, write, "done", lambda: publish(hub, 2), match="/commit/")
        assert_whole(variants(hub), old, new)
        halfway += variants(hub) not in (old, new)
        if then == "publish":
            publish(hub, 2)
            assert variants(hub) == new and loaded() == 2
        rollback(REPO, hub=hub.url)
        assert contents(hub) == contents(hub, good) and loaded() == 1
    assert halfway


def test_a_rollback_that_was_cut_off_is_finished_and_goes_no_further(strict, no_second_chance):
    hub = strict
    publish(hub, 0)
    good, bad = publish(hub, 1).commit, publish(hub, 2, [*NAMES, "torch-metal"]).commit
    for write in range(3):
        assert cut_off(hub, write, "done", lambda: rollback(REPO, hub=hub.url), match="/commit/")
        assert_whole(variants(hub), variants(hub, good), variants(hub, bad))
        assert rollback(REPO, hub=hub.url).restored == good and contents(hub) == contents(hub, good)
        rollback(REPO, hub=hub.url, to=bad)


def test_the_guard_holds_a_release_to_the_last_whole_one(strict, no_second_chance):
    hub = strict
    files = {"a.py": "", "b.py": ""}
    first = release(hub, "def f(): ...", NAMES, files=files).commit
    more = {"files": {"a.py": "#", "b.py": "#"}}
    cut_off(
        hub, 0, "done", lambda: release(hub, "def f(): ...\ndef g(): ...", NAMES, **more), match="/commit/"
    )
    part = branches(hub)["v1"]
    with pytest.raises(ReleaseError, match="g is new, and would be missing from"):
        release(hub, "def f(): ...\ndef g(): ...", NAMES[:1], **more)
    release(hub, "def f(): ...", NAMES, files=files)
    assert variants(hub) == variants(hub, first)
    with pytest.raises(ReleaseError, match="only a part"):
        rollback(REPO, hub=hub.url, to=part)


@pytest.mark.parametrize("limits", [{"files": 5}, {"size": 1800}, {"seconds_per_file": 24}], ids=str)
def test_commits_shrink_to_what_the_hub_takes(hub, limits):
    hub.be_strict(**limits | {"size": limits.get("size", 1 << 20) + 1000})
    first = publish(hub, 1).commit
    start = len(history(hub))
    publish(hub, 2)
    assert loaded() == 2 and len(history(hub)) > start + 1 > 3
    for each in history(hub)[start:]:
        assert_whole(variants(hub, each.commit_id), variants(hub, first), variants(hub))


def test_a_variant_that_no_commit_can_hold_is_never_split(strict):
    hub = strict
    first = publish(hub, 1, size=9).commit
    with pytest.raises(HubError, match=r"torch-cpu changes in 9 files(.|\n)*new version"):
        publish(hub, 2, size=9)
    assert variants(hub) == variants(hub, first)
    publish(hub, 2, size=9, version=2)
    hub.be_strict(files=9)  # Larger than a batch, and within the hub's limit.
    publish(hub, 2, size=9)
    assert loaded() == 2


def test_a_large_source_is_whole_or_hidden(tmp_path):
    files = {f"source/{name}": tmp_path for name in ["build.toml", *range(commits.BATCH_FILES)]}
    changes = commits.Changes(changed=list(files)[1:])
    _, first, *_, last, _ = commits.live_steps(changes, files, tmp_path, tmp_path)
    assert (first, last) == ({"source/build.toml": None}, {"source/build.toml": tmp_path})


def test_a_large_pull_request_is_one_and_moves_no_branch(strict):
    publish(strict, 1)
    before = branches(strict)
    strict.inject(Late(), match="/commit/refs", times=1)
    proposed = publish(strict, 2, pr=True)
    assert proposed.pull_request == "refs/pr/1" and branches(strict) == before
    assert kernels.get_kernel(REPO, revision="refs/pr/1", trust_remote_code=True).NUMBER == 2


def test_a_commit_that_completes_long_after_its_504_is_recognised(strict):
    first = publish(strict, 1).commit
    strict.inject(Late(lingers=True), match="/commit/", times=1)
    publish(strict, 2)
    strict.inject(Late(lingers=True), match="/commit/", times=1)
    assert rollback(REPO, hub=strict.url).restored == first and contents(strict) == contents(strict, first)
    assert not any("meanwhile" in note for note in strict.notes)


def test_one_timeout_does_not_split_a_release(hub):
    publish(hub, 1)
    before = len(history(hub))
    hub.inject(Status(504), match="/commit/", times=1)
    publish(hub, 2)
    assert len(history(hub)) == before + 1
