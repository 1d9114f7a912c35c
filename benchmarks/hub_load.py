"""The embedded hub at full size: a 1 GB file, 64 clients, 2,000 files, and kills during commits.

    python benchmarks/hub_load.py [large] [crowd] [files] [kills]

Needs Linux and 5 GB of free space under TMPDIR. It exits with an error if a result is wrong or the server
passes 200 MB.
"""

import base64
import hashlib
import itertools
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

HOME = tempfile.TemporaryDirectory(prefix="hub-load-")
os.environ.update(HF_HOME=HOME.name, HF_HUB_DISABLE_PROGRESS_BARS="1", HF_HUB_DISABLE_TELEMETRY="1")
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from huggingface_hub.utils import httpx  # noqa: E402
from support.hub import hub_in_process  # noqa: E402
from support.python_kernel import write_variant  # noqa: E402

from hubkernels.release.digest import hash_file  # noqa: E402

REPO, V1 = "org/tiny-op", {"repo_type": "kernel", "revision": "v1"}
MANIFEST = """
[general]
name = "tiny-op"
version = 1
license = "MIT"
backends = ["cpu"]

[torch-noarch]
"""


def large(work):
    """Up with `hubkernels publish`, which also loads it back, and down again with the stock client."""
    variant = work / "project/build/torch-cpu"
    variant.mkdir(parents=True)
    (work / "project/build.toml").write_text(MANIFEST)
    (work / "project/torch-ext/tiny_op").mkdir(parents=True)
    (work / "project/torch-ext/tiny_op/__init__.py").touch()
    with (variant / "table.bin").open("wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(1024))
    write_variant(variant, {"__init__.py": "def one():\n    return 1\n"})
    for transport, disabled in (("xet", "0"), ("lfs", "1")):
        with hub_in_process(work / transport) as hub:
            publish = [
                sys.executable,
                "-m",
                "hubkernels",
                "publish",
                work / "project",
                "--repo",
                REPO,
                "--no-build",
            ]
            environment = hub.environment(HF_ENDPOINT=hub.direct_url, HF_HUB_DISABLE_XET=disabled)
            start = time.perf_counter()
            subprocess.run(publish, env=environment, check=True, stdout=subprocess.DEVNULL)
            middle = time.perf_counter()
            fetched = hub.api.hf_hub_download(
                REPO, "build/torch-cpu/table.bin", local_dir=work / "down", **V1
            )
            end = time.perf_counter()
            assert hash_file(Path(fetched)) == hash_file(variant / "table.bin")
            assert f" /{transport}/" in hub.log.read_text()
            report(
                hub, f"1 GiB by {transport}: publish {middle - start:.0f} s, download {end - middle:.1f} s"
            )
        shutil.rmtree(work / transport)
        shutil.rmtree(work / "down")


def crowd(work):
    """64 processes with empty caches start on one signal, and each fetches a 10 MB release."""
    files = {f"build/torch-cpu/{number}.py": os.urandom(2000) for number in range(9)}
    files["build/torch-cpu/op.so"] = os.urandom(10**7)
    processes = multiprocessing.get_context("fork")
    together = processes.Barrier(65)

    def client(number):
        together.wait()
        folder = Path(hub.api.snapshot_download(REPO, cache_dir=work / str(number), **V1))
        assert all((folder / path).read_bytes() == content for path, content in files.items())

    with hub_in_process(work / "hub") as hub:
        hub.upload(REPO, files)
        clients = [processes.Process(target=client, args=(number,)) for number in range(64)]
        for each in clients:
            each.start()
        together.wait()
        start = time.perf_counter()
        for each in clients:
            each.join()
        assert [each.exitcode for each in clients] == [0] * 64
        # Clients retry quietly, so count: one GET for each file means that none had to.
        fetches = [line for line in hub.log.read_text().splitlines() if "GET /kernels/" in line]
        assert len(fetches) == 64 * len(files) and all(line.split()[-1] == "200" for line in fetches)
        report(hub, f"64 clients, 10 MB each: no error or retry, {time.perf_counter() - start:.1f} s")


def files(work):
    contents = {f"build/variant{number % 20}/{number}.py": os.urandom(1000) for number in range(2000)}
    with hub_in_process(work / "hub") as hub:
        start = time.perf_counter()
        hub.upload(REPO, contents)
        middle = time.perf_counter()
        listed = [entry.path for entry in hub.api.list_repo_tree(REPO, recursive=True, **V1)]
        end = time.perf_counter()
        assert [path for path in listed if path.endswith(".py")] == sorted(contents)
        folder = Path(hub.api.snapshot_download(REPO, cache_dir=work / "cache", **V1))
        assert all((folder / path).read_bytes() == content for path, content in contents.items())
        report(hub, f"2,000 files: commit {middle - start:.1f} s, list {end - middle:.2f} s")


def kills(work):
    """SIGKILL at random moments of back-to-back commits, which reaches inside SQLite's own writes too."""
    marks, chance = itertools.count(), random.Random(0)
    unfinished = acknowledged = 0

    def release(mark):
        return {
            f"{number}.py": b"%d " % mark + hashlib.shake_128(b"%d" % number).digest(2000)
            for number in range(4)
        }

    def commit(files):
        """Bare, because the stock client would wait half a minute for the dead server."""
        lines = [{"key": "header", "value": {"summary": "Release"}}]
        for path, content in files.items():
            value = {"path": path, "content": base64.b64encode(content).decode(), "encoding": "base64"}
            lines.append({"key": "file", "value": value})
        url, body = f"{hub.direct_url}/api/kernels/{REPO}/commit/v1", "\n".join(map(json.dumps, lines))
        http.post(url, content=body).raise_for_status()

    with hub_in_process(work / "hub", tokens=False) as hub, httpx.Client() as http:
        hub.upload(REPO, release(last := next(marks)))
        for _ in range(100):
            threading.Timer(chance.uniform(0.05, 0.3), hub.process.kill).start()
            try:
                while True:
                    commit(release(sent := next(marks)))
                    last, acknowledged = sent, acknowledged + 1
            except httpx.TransportError:
                hub.process.wait()
            unfinished += (hub.directory / "hub.sqlite-journal").exists()
            hub.start()
            folder = Path(hub.api.snapshot_download(REPO, cache_dir=work / "cache", **V1))
            found = {path.name: path.read_bytes() for path in folder.iterdir()}
            assert found in (release(last), release(sent))
            last = last if found == release(last) else sent
        report(hub, f"100 kills, {unfinished} left a journal: none of {acknowledged} commits lost")


def report(hub, result):
    print(f"{result}; server at most {hub.peak_memory() / 1e6:.0f} MB", flush=True)
    assert hub.peak_memory() < 200e6


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, crowd, files, kills)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(dir=HOME.name) as folder:
            parts[name](Path(folder))
