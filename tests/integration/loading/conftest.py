import pytest
from support.hub import hub_in_thread
from support.releases import client_of


@pytest.fixture
def hub(tmp_path):
    """A hub that trusts `org`, with this process as its anonymous client."""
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
