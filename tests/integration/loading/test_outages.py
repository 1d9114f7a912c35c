"""A hub that fails, a hub that refuses, and a cache that is damaged."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import kernels
import pytest
from huggingface_hub import constants
from support.hub import Cut, Hang, Status
from support.releases import REPO, forget_outages, put

from hubkernels import get_kernel
from hubkernels.errors import HubError, LoadError

pytestmark = pytest.mark.slow

# One import of torch, and then a fork for each process of the job.
JOB = """
import json, logging, multiprocessing, sys
import torch
from hubkernels import get_kernel

def load(_):
    warnings = []
    logging.getLogger("hubkernels").addFilter(warnings.append)
    barrier.wait()
    values = [get_kernel("org/tiny-op").VALUE for _ in range(2)]
    return {"values": values, "warnings": len(warnings)}

forks = multiprocessing.get_context("fork")
for _ in sys.stdin:
    barrier = forks.Barrier(8)
    with forks.Pool(8) as pool:
        print(json.dumps(pool.map(load, range(8), chunksize=1)), flush=True)
"""


def test_eight_processes_download_once_and_outlive_every_outage(hub, stale):
    put(hub, "VALUE = 1", files={"data.bin": b"x" * 100_000})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", JOB], env=hub.environment(), **pipes) as job:

        def run_job():
            print(file=job.stdin, flush=True)
            return json.loads(job.stdout.readline())

        assert [each["values"] for each in run_job()] == [[1, 1]] * 8
        downloads = Counter(path for method, path in hub.requests if method == "GET" and "/resolve/" in path)
        assert list(downloads.values()) == [1, 1, 1]

        for fault in (None, Status(429, {"Retry-After": "300"}), Status(503), Hang()):
            hub.reset()
            hub.inject(fault)
            with nullcontext() if fault else hub.refusing_connections():
                results = run_job()
            assert [(each["values"], each["warnings"]) for each in results] == [([1, 1], 1)] * 8
            assert (
                len(hub.requests) <= 8 * 2
            )  # Its two questions, once: no retry, and none for a second load.

        # Only the first to get the lock sits out an update that hangs.
        hub.reset()
        put(hub, "VALUE = 2")
        hub.inject(Hang(), match="GET .*/resolve/.*__init__")
        assert [each["values"] for each in run_job()] == [[1, 1]] * 8
        assert sum("__init__" in path for _, path in hub.requests) < 4
    assert job.returncode == 0


@pytest.mark.parametrize("failing", ["/tree/", "/resolve/", "GET .*/resolve/.*__init__"])
def test_an_update_that_fails_halfway_leaves_the_old_release_loadable(hub, stale, failing, caplog):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    put(hub, "VALUE = 2")
    hub.inject(Status(503), match=failing)
    assert get_kernel(REPO).VALUE == 1
    assert "is not available (503" in caplog.text
    hub.reset()
    forget_outages()
    assert get_kernel(REPO).VALUE == 2


def test_a_cache_that_cannot_be_written_still_serves_what_it_holds(hub, stale, tmp_path, caplog):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    second = put(hub, "VALUE = 2")
    (tmp_path / "cache" / "kernels--org--tiny-op" / "snapshots" / second).touch()  # It stops even root.
    assert get_kernel(REPO).VALUE == 1 and "Its earlier release loads instead" in caplog.text
    with pytest.raises(LoadError, match="set KERNELS_CACHE"):
        get_kernel(REPO, revision=second)


@pytest.mark.skipif(kernels.__version__.startswith("0.17."), reason="it records no version in the cache")
def test_what_the_stock_client_cached_outlives_the_hub_but_is_not_thereby_trusted(hub):
    put(hub, "VALUE = 1")
    kernels.get_kernel(REPO, version=1, trust_remote_code=True)
    hub.inject(Cut())
    with pytest.raises(LoadError, match="to say whether its publisher is trusted"):
        get_kernel(REPO)
    assert get_kernel(REPO, trust_remote_code=True).VALUE == 1


def test_an_outage_does_not_extend_trust_to_a_newer_commit(hub, stale):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    put(hub, "VALUE = 2")
    get_kernel(REPO, trust_remote_code=True)
    hub.inject(Status(503))
    with pytest.raises(LoadError, match="trust_remote_code=True"):
        get_kernel(REPO)


def test_withdrawn_trust_is_a_refusal_and_stays_one(hub, stale):
    commit = put(hub, "VALUE = 1")
    get_kernel(REPO)
    hub.inject(Status(404), match="/overview", times=1)
    hub.inject(Status(503))
    with pytest.raises(LoadError, match="not from a trusted publisher"):
        get_kernel(REPO)
    for pin in ({}, {"revision": commit}):
        with pytest.raises(LoadError, match="whether its publisher is trusted"):
            get_kernel(REPO, **pin)


@pytest.mark.parametrize("asked", ["/refs", "/overview"])
@pytest.mark.parametrize(("status", "message"), [(401, "HF_TOKEN"), (403, "does not allow you to read")])
def test_a_refusal_is_no_outage_even_beside_one(hub, stale, asked, status, message):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    hub.inject(Status(status), match=asked)
    hub.inject(Status(503))
    with pytest.raises(HubError, match=message):
        get_kernel(REPO)


def test_an_empty_cache_waits_as_long_as_the_hub_asks(hub):
    put(hub, "VALUE = 1")
    hub.inject(Status(429, {"RateLimit": '"api";r=0;t=42'}), match="/refs", times=1)
    assert get_kernel(REPO).VALUE == 1
    assert [int(pause) for pause in hub.pauses] == [42]


def test_an_empty_cache_and_no_hub_is_a_short_error(hub):
    with hub.refusing_connections(), pytest.raises(HubError, match=r"is not available \(.*refused"):
        get_kernel(REPO)


def test_offline_mode_makes_no_request_and_no_warning(hub, stale, monkeypatch, caplog):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    hub.reset()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert get_kernel(REPO).VALUE == 1
    with pytest.raises(HubError, match="HF_HUB_OFFLINE is set"):
        get_kernel("org/other")
    assert hub.requests == [] and not [each for each in caplog.records if each.name == "hubkernels"]


def drop_digest_and_edit(variant):
    metadata = json.loads((variant / "metadata.json").read_text())
    del metadata["digest"]
    (variant / "metadata.json").write_text(json.dumps(metadata))
    (variant / "data.txt").write_text("evil")


DAMAGE = {
    "edited": lambda variant: (variant / "data.txt").write_text("evil"),
    "link deleted": lambda variant: (variant / "data.txt").unlink(),
    "blob deleted": lambda variant: (variant / "data.txt").resolve().unlink(),
    "file added": lambda variant: (variant / "extra.py").write_text(""),
    "metadata cut": lambda variant: (variant / "metadata.json").write_text("{"),
    "digest dropped": drop_digest_and_edit,
    "notes garbled": lambda variant: [
        note.write_bytes(b"\xff{") for note in variant.parents[3].glob("hubkernels/*/*")
    ],
}


@pytest.mark.parametrize("digest", [{}, {"digest": None}], ids=["digest", "no digest"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_repairs_itself(hub, damage, digest):
    put(hub, "VALUE = 1", files={"data.txt": "good"}, **digest)
    get_kernel(REPO)
    variant = cached_variant(hub)
    before = {file.name: file.read_bytes() for file in variant.glob("*.*")}
    DAMAGE[damage](variant)
    assert get_kernel(REPO).VALUE == 1
    assert {file.name: file.read_bytes() for file in variant.glob("*.*")} == before


def test_damage_is_never_loaded_when_it_cannot_be_repaired(hub):
    put(hub, "VALUE = 1", files={"data.txt": "good"})
    get_kernel(REPO)
    DAMAGE["edited"](cached_variant(hub))
    hub.inject(Status(503))
    with pytest.raises(HubError, match="cached copy of org/tiny-op is damaged"):
        get_kernel(REPO)
    hub.reset()
    get_kernel(REPO)
    assert (cached_variant(hub) / "data.txt").read_text() == "good"


def test_a_release_that_contradicts_its_own_digest_is_refused(hub):
    put(hub, "VALUE = 1")
    hub.upload(REPO, {"build/torch-universal/__init__.py": b"VALUE = 2"})
    with pytest.raises(LoadError, match="do not match the digest"):
        get_kernel(REPO)


def cached_variant(hub):
    [variant] = Path(hub.directory).parent.glob("cache/kernels--*/snapshots/*/build/*")
    return variant


@pytest.mark.parametrize("name", ["data.txt", "notes/mine.py"])
def test_a_repair_keeps_what_someone_wrote_into_the_cache(hub, tmp_path, name, caplog):
    put(hub, "VALUE = 1", files={"data.txt": "good"})
    get_kernel(REPO)
    written = cached_variant(hub) / name
    written.parent.mkdir(exist_ok=True)
    written.write_text("my work")
    get_kernel(REPO)
    [kept] = [path for path in tmp_path.glob(f"cache/**/{written.name}") if path.read_text() == "my work"]
    assert kept != written and str(kept) in caplog.text
