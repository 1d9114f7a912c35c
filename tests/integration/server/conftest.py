import subprocess
import sys

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import httpx
from support.hub import hub_in_thread
from support.python_kernel import write_variant


@pytest.fixture
def hub(tmp_path):
    with hub_in_thread(tmp_path / "hub", trust=["org"]) as running:
        yield running


@pytest.fixture
def http(hub):
    """Raw requests to the hub, with its token."""
    with httpx.Client(base_url=hub.direct_url, headers={"Authorization": f"Bearer {hub.token}"}) as client:
        yield client


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=["xet", "lfs"])
def transport(request, monkeypatch):
    """How the stock client sends large files, whatever HF_HUB_DISABLE_XET says."""
    if request.param == "xet":
        pytest.importorskip("hf_xet")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", request.param == "lfs")
    return request.param


@pytest.fixture
def release(tmp_path):
    """Makes a release whose kernel has `MARK` twice, from two files."""

    def make(mark, variants=("torch-universal",), **metadata):
        folder = tmp_path / f"release-{mark}"
        for name in variants:
            files = {"__init__.py": f"from .other import AGAIN\nMARK = {mark}", "other.py": f"AGAIN = {mark}"}
            write_variant(
                folder / "build" / name, files, backend="cuda" if name == "torch-cuda" else "cpu", **metadata
            )
        return folder

    return make


@pytest.fixture
def command():
    """Runs hubkernels, which must never show a traceback."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "hubkernels", *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=True, timeout=60, **options)
        assert "Traceback" not in done.stderr
        return done

    return run
