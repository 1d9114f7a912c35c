import kernels
import pytest
from support.hub import hub_in_thread
from support.releases import client_of


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub that trusts `org`, with this process as its anonymous client."""
    if kernels.__version__.startswith("0.17."):  # It reads KERNELS_CACHE only when it is imported.
        monkeypatch.setattr("kernels.resolver.CACHE_DIR", str(tmp_path / "cache"))
    with (
        hub_in_thread(tmp_path / "hub", trust=["org"]) as hub,
        client_of(hub.url, tmp_path / "cache") as pauses,
    ):
        hub.pauses = pauses
        yield hub


@pytest.fixture
def stale(monkeypatch):
    """Nothing counts as recently checked."""
    monkeypatch.setenv("HUBKERNELS_RECHECK_SECONDS", "0")
