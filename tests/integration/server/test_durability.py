"""What the hub acknowledged survives a kill and a full disk, and readers see only whole releases."""

import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import kernels
import pytest
import support
from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import httpx
from support.hub import hub_in_process
from support.releases import stock_client_of

from hubkernels.server import limits

pytestmark = pytest.mark.slow

REPO, V1 = "org/op", {"repo_type": "kernel", "revision": "v1"}


def loaded_mark():
    kernel = kernels.get_kernel(REPO, version=1, trust_remote_code=True)
    assert kernel.MARK == kernel.AGAIN
    return kernel.MARK


def test_killed_at_every_step_of_a_commit_while_a_stock_client_loads(hub, release):
    hub.upload(REPO, release(0))
    script = Path(*support.__path__) / "dying_hub.py"
    finished, outcomes = threading.Event(), []

    def keep_loading():
        marks = [loaded_mark()]
        while not finished.wait(0.05):
            marks.append(loaded_mark())
        return marks

    with (
        subprocess.Popen([sys.executable, script, hub.directory], stdin=-1, stdout=-1, text=True) as hubs,
        stock_client_of(hub.direct_url),
        ThreadPoolExecutor(1) as pool,
    ):
        reader = pool.submit(keep_loading)
        try:
            for step in itertools.count(1):
                before = loaded_mark()
                print(step, file=hubs.stdin, flush=True)
                url, pid = hubs.stdout.readline().split()
                try:
                    HfApi(url, token=False).upload_folder(repo_id=REPO, folder_path=release(step), **V1)
                    break
                except httpx.TransportError:
                    outcomes.append({before: "old", step: "new"}[loaded_mark()])
        finally:
            finished.set()
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        assert loaded_mark() == step
        assert reader.result() == sorted(reader.result())
    # It died on both sides of the moment that the commit took effect, and crossed that moment once.
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == ["old", "new"]
    assert outcomes.count("old") > 10


def test_a_write_that_fails_halfway_changes_nothing(tmp_path):
    """A limit on file size fails writes as a full disk does, with no need to mount one."""
    with hub_in_process(tmp_path / "hub") as hub:
        head = hub.upload(REPO, {"a": b"kept"})
        unlimited = resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE)
        database = (hub.directory / "hub.sqlite").stat().st_size
        resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, (database, unlimited[1]))
        failing_in_file, failing_in_database = {"b": bytes(1 << 20)}, {f"{n:0200}": b"" for n in range(500)}
        for files in (failing_in_file, failing_in_database):
            with pytest.raises(HfHubHTTPError, match="space"):
                hub.upload(REPO, files)
            assert hub.api.kernel_info(REPO, revision="v1").sha == head
        resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, unlimited)
        assert hub.upload(REPO, failing_in_file | failing_in_database) != head


@pytest.fixture
def small_disk(tmp_path):
    """A hub on a 16 MiB file system that only its own process has mounted, and the way to that."""
    (tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=16m none "$0" && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path / "disk"]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("needs a user namespace that may mount a tmpfs")
    with hub_in_process(tmp_path / "disk", tokens=False, launcher=launcher) as hub:
        yield hub, Path(f"/proc/{hub.process.pid}/root{tmp_path}/disk")


def test_a_full_disk_still_serves_and_recovers(small_disk, release):
    hub, disk = small_disk
    hub.upload(REPO, release(0))
    refusals = 0
    with stock_client_of(hub.direct_url):
        for pages in itertools.count():  # A little more room each time, so that each write fails in turn.
            (disk / "filler").write_bytes(b"")
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 4096 * pages))
            try:
                hub.upload(REPO, release(pages + 1))
                break
            except HfHubHTTPError as error:
                assert error.response.status_code == 507 and "disk is full" in error.server_message
            refusals += 1
            assert loaded_mark() == 0
        assert loaded_mark() == pages + 1
    assert refusals > 5


def test_a_large_upload_that_does_not_fit_leaves_no_trace(small_disk, transport):
    hub, disk = small_disk
    hub.upload(REPO, {"a": b""})
    free = shutil.disk_usage(disk).free
    with pytest.raises(HfHubHTTPError, match="disk is full"):
        hub.upload(REPO, {"large": bytes(20 << 20)})
    if transport == "xet":  # It fits once, but not as both the upload and the assembled file.
        with pytest.raises(Exception, match="413"):
            hub.upload(REPO, {"large": random.Random(0).randbytes(10 << 20)})
    assert shutil.disk_usage(disk).free == free
    hub.upload(REPO, {"large": bytes(limits.INLINE_BYTES + 1)})


def test_a_large_file_passes_through_little_memory(tmp_path, transport):
    with (tmp_path / "large").open("wb") as file:
        for seed in range(128):
            file.write(random.Random(seed).randbytes(1 << 20))
    with hub_in_process(tmp_path / "hub") as hub:
        hub.upload(REPO, {"small": b""})
        idle = hub.peak_memory()
        hub.upload(REPO, {"large": tmp_path / "large"})
        assert Path(hub.api.hf_hub_download(REPO, "large", **V1)).stat().st_size == 128 << 20
        assert hub.peak_memory() - idle < 32 << 20
