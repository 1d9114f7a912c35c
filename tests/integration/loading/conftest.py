import kernels
import pytest
from support.hub import hub_in_thread
from support.releases import client_of


@pytest.fixture
def hub(tmp_path):
    """A hub that trusts `org`, with this process as its anonymous client."""
    with (
        # The test's own `monkeypatch` must be undone before these, so this fixture does not ask for it.
        pytest.MonkeyPatch.context() as patch,
        hub_in_thread(tmp_path / "hub", trust=["org"]) as hub,
        client_of(hub.url, tmp_path / "cache") as pauses,
    ):
        if kernels.__version__.startswith("0.17."):  # It reads KERNELS_CACHE only when it is imported.
            patch.setattr("kernels.resolver.CACHE_DIR", str(tmp_path / "cache"))
        hub.pauses = pauses
        yield hub


@pytest.fixture
def stale(monkeypatch):
    """Nothing counts as recently checked."""
    monkeypatch.setenv("HUBKERNELS_RECHECK_SECONDS", "0")
