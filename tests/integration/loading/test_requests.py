"""Which release `get_kernel` loads, and how little it asks for that."""

import os
import shutil

import kernels
import pytest
from huggingface_hub import constants
from support.hub import Status
from support.releases import REPO, client_of, put, write_build

from hubkernels import get_kernel
from hubkernels.errors import HubError, LoadError, UsageError


def test_a_recently_checked_kernel_loads_with_no_request(hub):
    put(hub, "VALUE = 1")
    assert get_kernel(REPO, version=1).VALUE == 1
    hub.reset()
    assert get_kernel(REPO, version=1).VALUE == get_kernel(REPO).VALUE == 1
    assert hub.requests == []


def test_a_pinned_commit_never_needs_another_request(hub, stale):
    first = put(hub, "VALUE = 1")
    put(hub, "VALUE = 2")
    assert get_kernel(REPO, revision=first).VALUE == 1
    hub.reset()
    assert get_kernel(REPO, revision=first).VALUE == 1
    assert hub.requests == []


@pytest.mark.parametrize("pin", [{}, {"version": 1}, {"revision": "v1"}])
def test_a_stale_load_makes_one_request_and_sees_a_new_release(hub, stale, pin):
    put(hub, "VALUE = 1")
    get_kernel(REPO, trust_remote_code=True, **pin)
    hub.reset()
    assert get_kernel(REPO, trust_remote_code=True, **pin).VALUE == 1
    assert len(hub.requests) == 1
    put(hub, "VALUE = 2")
    assert get_kernel(REPO, trust_remote_code=True, **pin).VALUE == 2


def test_the_publishers_trust_is_the_only_other_request(hub, stale):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    hub.reset()
    get_kernel(REPO)
    assert sorted(path for _, path in hub.requests) == [
        f"/api/kernels/{REPO}/refs",
        "/api/organizations/org/overview",
    ]


def test_no_version_means_the_newest_that_fits(hub, stale):
    for version, variant in [(2, "torch-universal"), (10, "torch-universal"), (11, "torch-rocm")]:
        put(hub, f"VALUE = {version}", [variant], version=version)
    assert get_kernel(REPO).VALUE == 10
    hub.reset()
    assert get_kernel(REPO, trust_remote_code=True).VALUE == 10
    assert len(hub.requests) == 1


def test_the_stock_client_shares_the_cache_offline(hub, monkeypatch):
    put(hub, "VALUE = 1")
    ours = get_kernel(REPO)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert kernels.get_kernel(REPO, version=1) is ours


def test_trust_follows_the_stock_rule(hub):
    put(hub, "VALUE = 1", repo="stranger/tiny-op")
    for trust in (False, ["stranger/other"]):
        with pytest.raises(LoadError, match=r"not from a trusted publisher(.|\n)*trust_remote_code=True"):
            get_kernel("stranger/tiny-op", trust_remote_code=trust)
    assert not any("resolve" in path for _, path in hub.requests)
    for trust in (True, ["stranger/tiny-op"]):
        assert get_kernel("stranger/tiny-op", trust_remote_code=trust).VALUE == 1
    with pytest.raises(LoadError, match="not from a trusted publisher"):  # Being cached is no credential.
        get_kernel("stranger/tiny-op")


def test_a_private_kernel_needs_the_token(hub, tmp_path):
    put(hub, "VALUE = 1", private=True)
    with pytest.raises(HubError, match=r"no kernel org/tiny-op that you may read(.|\n)*HF_TOKEN"):
        get_kernel(REPO)
    with client_of(hub.url, tmp_path / "cache", hub.token):
        assert get_kernel(REPO).VALUE == 1


def test_a_repo_of_type_model_is_named_as_such(hub):
    put(hub, "", repo="org/stand-in")  # The embedded hub holds no models, but describes a kernel alike.
    hub.inject(Status(307, {"Location": "/api/kernels/org/stand-in"}), match=f"GET /api/models/{REPO}$")
    with pytest.raises(HubError, match=r"of type model, not of type kernel(.|\n)*hubkernels publish"):
        get_kernel(REPO)


def test_dependencies_load_from_the_cache_too(hub):
    put(hub, "VALUE = 20", repo="org/base")
    source = "from kernels import get_kernel_dep\nVALUE = get_kernel_dep('org/base').VALUE + 1"
    put(hub, source, **{"kernel-depends": [{"repo-id": "org/base", "version": 1}]})
    assert get_kernel(REPO).VALUE == 21
    hub.reset()
    assert get_kernel(REPO).VALUE == 21
    assert hub.requests == [] and "LOCAL_KERNELS" not in os.environ


def test_a_dependency_needs_its_own_trust(hub):
    put(hub, "", repo="stranger/base")
    put(hub, "", **{"kernel-depends": [{"repo-id": "stranger/base", "revision": "v1"}]})
    with pytest.raises(LoadError, match="stranger/base is not from a trusted"):
        get_kernel(REPO)


def test_local_kernels_overrides_the_hub(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_KERNELS", f"{REPO}={write_build(tmp_path / 'mine', 'VALUE = 7')}")
    assert get_kernel(REPO).VALUE == 7
    assert hub.requests == []


def test_a_deleted_snapshot_is_fetched_again(hub, tmp_path):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    shutil.rmtree(tmp_path / "cache" / "kernels--org--tiny-op" / "snapshots")
    assert get_kernel(REPO).VALUE == 1


def test_a_failing_import_is_a_load_error(hub):
    put(hub, "raise RuntimeError('no such op')")
    with pytest.raises(LoadError, match=r"\(torch-universal\) does not load: RuntimeError: no such op"):
        get_kernel(REPO)


@pytest.mark.parametrize(
    ("repo", "options", "kind", "message"),
    [
        ("tiny-op", {}, UsageError, "ORG/NAME"),
        ("org/../x", {}, UsageError, "ORG/NAME"),
        (None, {}, UsageError, "ORG/NAME"),
        (REPO, {"version": "1"}, UsageError, "version=1"),
        (REPO, {"version": 1, "revision": "v1"}, UsageError, "Leave out one"),
        (REPO, {"trust_remote_code": "false"}, UsageError, "True, False or a list"),
        (REPO, {"version": 4}, UsageError, "no version 4.\nChoose one of its versions: 1"),
        (REPO, {"revision": "nope"}, HubError, "no such branch, tag or commit"),
        (REPO, {"revision": "a" * 40}, HubError, "no such branch, tag or commit"),
        (REPO, {"revision": "main"}, LoadError, "main holds no variants"),
        ("stranger/typo", {}, HubError, "has no kernel stranger/typo"),
    ],
)
def test_wrong_requests_say_what_is_wrong(hub, repo, options, kind, message):
    put(hub, "")
    with pytest.raises(kind, match=message):
        get_kernel(repo, **options)
