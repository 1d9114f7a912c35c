"""Whatever a server sends, a cached kernel loads and a command ends in a HubError."""

import itertools
import json
from contextlib import suppress

import pytest
from huggingface_hub import get_session
from support.hub import Cut, Hang, Status
from support.releases import REPO, forget_outages, put, write_build, write_manifest
from support.wrong_answers import ANSWERS, wrong_answers

import hubkernels
from hubkernels import get_kernel
from hubkernels.errors import HubError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wrong():
    with wrong_answers() as fault_for:
        yield fault_for


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("hubkernels.retrying.PAUSES", ())


@pytest.fixture
def update(hub, stale):
    """Release 1 is cached, and release 2 is on the hub."""
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    put(hub, "VALUE = 2")
    hub.reset()


@pytest.mark.parametrize("asked", ["/refs", "/overview", "/tree/.*build$", "/tree/.*universal", "/resolve/"])
def test_a_cached_release_outlives_every_wrong_answer(hub, update, wrong, asked):
    for name in ANSWERS:
        hub.reset()
        forget_outages()
        hub.inject(wrong(name), match=asked)
        assert (name, get_kernel(REPO).VALUE) == (name, 1)
    hub.reset()
    forget_outages()
    assert get_kernel(REPO).VALUE == 2


@pytest.mark.parametrize("fault", ["hang", "trickle", "429", "404"])
def test_a_stalled_update_is_tried_once_and_never_waited_for(hub, update, wrong, fault, caplog):
    faults = {"hang": Hang(), "429": Status(429, {"Retry-After": "120"}), "404": Status(404)}
    hub.inject(faults.get(fault) or wrong(fault), match="GET .*/resolve/.*__init__")
    assert get_kernel(REPO).VALUE == 1
    assert sum(method == "GET" and "__init__" in path for method, path in hub.requests) == 1
    assert hub.pauses == [] and "may be out of date" in caplog.text


def test_an_update_whose_new_dependency_fails_leaves_the_old_release(hub, monkeypatch):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    put(hub, "", repo="org/base")
    put(hub, "VALUE = 2", **{"kernel-depends": [{"repo-id": "org/base", "version": 1}]})
    hub.inject(Status(503), match="org/base")
    for seconds in ("0", "300"):  # The second load believes the branches that the first one saw.
        monkeypatch.setenv("HUBKERNELS_RECHECK_SECONDS", seconds)
        assert get_kernel(REPO).VALUE == 1 and hub.pauses == []
    hub.reset()
    assert get_kernel(REPO).VALUE == 2


def test_a_broken_download_continues_where_it_ended(hub, monkeypatch):
    data = bytes(range(256)) * 400
    put(hub, "VALUE = 1", files={"data.bin": data})
    monkeypatch.setattr("hubkernels.hub.transport.BLOCK_BYTES", 1024)
    hub.inject(Cut("response"), match="GET .*data.bin", times=2)  # Each brings half of what is asked for.
    statuses = []
    monkeypatch.setitem(
        get_session().event_hooks, "response", [lambda each: statuses.append(each.status_code)]
    )
    assert get_kernel(REPO).VALUE == 1 and 206 in statuses
    [cached] = hub.directory.parent.glob("cache/*/snapshots/*/build/*/data.bin")
    assert cached.read_bytes() == data and not list(cached.resolve().parent.glob("*.incomplete"))


COMMANDS = {
    "get_kernel": lambda folder: get_kernel(REPO, revision="v1"),
    "check": lambda folder: hubkernels.check(REPO),
    "verify": lambda folder: hubkernels.verify(REPO),
    "doctor": lambda folder: hubkernels.doctor(REPO),
    "mirror": lambda folder: hubkernels.mirror(REPO, folder / "mirror"),
    "publish": lambda folder: hubkernels.publish(folder / "project", build=False),
    "rollback": lambda folder: hubkernels.rollback(REPO),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_ends_in_a_hub_error(hub, wrong, impatient, command, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    put(hub, "VALUE = 1")
    put(hub, "VALUE = 2")
    write_build(write_manifest(tmp_path / "project"), "VALUE = 3", ["torch-rocm"])  # No trial runs it.
    # Every answer at the first request, and then one of them from each later request on.
    plans = [(name, 0) for name in ANSWERS] + list(zip(itertools.cycle(ANSWERS), range(1, 4)))
    for number, (name, skip) in enumerate(plans):
        monkeypatch.setenv("KERNELS_CACHE", str(tmp_path / f"cache-{number}"))
        hub.reset()
        hub.inject(wrong(name), skip=skip)
        with pytest.raises(HubError, match="Cannot"):
            COMMANDS[command](tmp_path)


@pytest.mark.parametrize("answer", ["object", "latin-1"])
def test_a_first_release_fails_clearly_or_lands_whichever_request_is_answered_wrongly(
    hub, wrong, impatient, answer, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    project = write_build(write_manifest(tmp_path / "project"), "VALUE = 1", ["torch-rocm"])
    for skip in itertools.count():
        hub.reset()
        hub.inject(wrong(answer), skip=skip, times=1)
        with suppress(HubError):
            done = hubkernels.publish(project, repo=f"org/op{skip}", build=False)
            assert hub.api.kernel_info(f"org/op{skip}", revision="v1").sha == done.commit
        if len(hub.requests) <= skip:
            break
    assert skip > 5


def test_a_bug_of_ours_is_not_taken_for_an_outage(hub, update, monkeypatch):
    monkeypatch.setattr("hubkernels.hub.answers.hash_in", lambda *arguments: json.loads("{"))
    with pytest.raises(json.JSONDecodeError):
        get_kernel(REPO)
