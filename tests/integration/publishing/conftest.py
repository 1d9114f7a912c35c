import pytest
from support.hub import hub_in_thread
from support.releases import client_of


@pytest.fixture
def hub(tmp_path):
    """A hub, with this process as a client that holds its token."""
    with hub_in_thread(tmp_path / "hub") as hub, client_of(hub.url, tmp_path / "cache", hub.token) as pauses:
        hub.pauses = pauses
        yield hub
