"""Installing from a mirror on loopback that fails in the ways that networks do."""

import hashlib
import io
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from support.projects import Recorder, run_cli, write_files, write_project

from hubkernels import retrying
from hubkernels.errors import ToolchainError
from hubkernels.progress import SILENT
from hubkernels.toolchain import conda, cutlass, locks, wheels


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, urlsplit(self.path).path.rpartition("/")[2]
        server.requests.append(self.path)
        fault = server.faults[name].pop(0) if server.faults.get(name) else None
        body = b"other bytes" if fault == "damaged" else server.files.get(name, b"")
        self.send_response(fault if isinstance(fault, int) else 200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        if fault == 429:
            self.send_header("Retry-After", "17")
        self.end_headers()
        self.wfile.write(body[:10] if fault == "cut" else body)

    def log_message(self, *arguments):
        pass


def package(name):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:bz2") as archive:
        archive.addfile(tarfile.TarInfo(f"bin/{name}"))
    return buffer.getvalue()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files = {f"{name}-1-0.tar.bz2": package(name) for name in "ab"}
        server.requests, server.faults, server.url = [], {}, f"http://127.0.0.1:{server.server_port}"
        lock = [f"noarch/{n} {hashlib.sha256(b).hexdigest()} {len(b)}\n" for n, b in server.files.items()]
        monkeypatch.setattr(locks, "DATA", write_files(tmp_path, {"locks/tool.txt": "".join(lock)}))
        server.pauses = []
        monkeypatch.setattr(retrying, "time", SimpleNamespace(sleep=server.pauses.append))
        monkeypatch.setenv("HUBKERNELS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HUBKERNELS_CONDA_MIRROR", server.url.replace("//", "//me:secret@") + "/t/secret")
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}).start()
        yield server
        server.shutdown()


def install():
    return sorted(path.name for path in (conda.install_lock("tool", SILENT) / "bin").iterdir())


def test_many_installs_at_once_download_once_and_later_ones_not_at_all(mirror):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: install(), range(8))) == [["a", "b"]] * 8
    assert len(mirror.requests) == 2


def test_passing_faults_are_retried_as_late_as_the_server_asks(mirror):
    mirror.faults = {"a-1-0.tar.bz2": [503, "cut", 429]}
    assert install() == ["a", "b"]
    assert [int(pause) for pause in mirror.pauses] == [0, 1, 17]


@pytest.mark.parametrize(
    ("fault", "cause"), [(404, "answered 404"), (503, "503"), ("damaged", "another sha256")]
)
def test_a_failed_download_leaves_no_half_toolchain_and_the_next_goes_on(mirror, tmp_path, fault, cause):
    mirror.faults = {"b-1-0.tar.bz2": [fault] * 5}
    with pytest.raises(ToolchainError, match=f"b-1-0.*{cause}") as caught:
        install()
    assert "secret" not in str(caught.value)
    assert not list(tmp_path.glob("cache/toolchains/tool*"))
    mirror.faults, mirror.requests = {}, []
    assert install() == ["a", "b"]
    assert len(mirror.requests) == 1


def test_a_proxy_is_used(mirror, monkeypatch):
    channel = "http://mirror.invalid/channel"
    monkeypatch.setenv("HUBKERNELS_CONDA_MIRROR", channel)
    monkeypatch.setenv("http_proxy", mirror.url)
    assert install() == ["a", "b"]
    assert f"{channel}/noarch/a-1-0.tar.bz2" in mirror.requests


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("ALL_PROXY", "socks5://me:secret@127.0.0.1:{port}", "pip install socksio"),
        ("ALL_PROXY", "socks4://secret:secret@127.0.0.1:{port}", "Write a proxy as"),
        ("SSL_CERT_FILE", "/missing.pem", "Correct SSL_CERT_FILE"),
    ],
)
def test_a_setting_that_cannot_be_used_is_named(mirror, monkeypatch, variable, value, said):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv(variable, value.format(port=mirror.server_port))
    with pytest.raises(ToolchainError, match=said) as caught:
        install()
    assert "secret" not in str(caught.value)


def test_the_command_line_gives_cause_and_remedy(mirror, tmp_path):
    done = run_cli("build", write_project(tmp_path / "project"))
    assert done.returncode == ToolchainError.exit_code
    assert "the server answered 404\nCheck the network" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_wheel_must_have_its_pinned_hash(tmp_path, monkeypatch):
    with zipfile.ZipFile(file := tmp_path / "thing-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr("thing-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: thing\nVersion: 1.0\n")
        archive.writestr("thing-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("PIP_CONSTRAINT", str(write_files(tmp_path, {"pins.txt": "thing<1"}) / "pins.txt"))
    (downloads := tmp_path / "downloads").mkdir()
    with pytest.raises(ToolchainError, match="DO NOT MATCH THE HASHES"):
        wheels.download_wheel(wheels.Wheel("thing", "1.0", "x86_64", "0" * 64), downloads, SILENT)
    right = wheels.Wheel("thing", "1.0", "x86_64", hashlib.sha256(file.read_bytes()).hexdigest())
    with wheels.download_wheel(right, downloads, SILENT) as archive:
        assert len(archive.namelist()) == 2


def test_cutlass_is_the_pinned_release_or_says_so(mirror, tmp_path, monkeypatch):
    version = "#define CUTLASS_MAJOR 4\n#define CUTLASS_MINOR 3\n#define CUTLASS_PATCH 5\n"
    headers = {"include/cutlass/cutlass.h": "", "include/cutlass/version.h": version}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in {**headers, "README.md": ""}.items():
            archive.writestr(f"cutlass-4.0.0/{name}", text)
    mirror.files["v4.0.0.zip"] = buffer.getvalue()
    monkeypatch.setattr(cutlass, "ARCHIVE_URL", mirror.url + "/v{version}.zip")
    with pytest.raises(ToolchainError, match="other headers than we pinned"):
        cutlass.cutlass_headers("cutlass_4_0", SILENT)
    local = cutlass.local_copy(
        "cutlass_4_0", write_files(tmp_path / "local", headers), progress := Recorder()
    )
    assert "means CUTLASS 4.0.0" in progress.notes[0]
    assert "version 4.3.5" in progress.notes[0]

    monkeypatch.setattr(
        cutlass, "release", lambda _: cutlass.CutlassRelease("4.0.0", cutlass.hash_headers(local))
    )
    assert (
        cutlass.cutlass_headers("cutlass_4_0", SILENT) / "include/cutlass/version.h"
    ).read_text() == version
