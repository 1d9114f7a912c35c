"""A failed load names its true cause, and only the hub's own refusal overrules the cache."""

import pytest
from support.hub import Hang, Status
from support.releases import REPO, put
from support.wrong_answers import wrong_answers

from hubkernels import get_kernel
from hubkernels.errors import HubError


@pytest.fixture(scope="module")
def wrong():
    with wrong_answers() as fault_for:
        yield fault_for


@pytest.mark.parametrize(
    ("answer", "asked", "cause"),
    [
        ("gated", "/tree/.*universal", "is gated(.|\n)*Ask for access"),
        ("quota", "/resolve/", "quota is used up.*402: Egress limit reached"),
        ("proxy-403", "/refs", "403: Forbidden, from a proxy or CDN"),
        ("proxy-404", "/overview", "404: Not Found, from a proxy or CDN"),
        ("cdn-403", "/resolve/", "403: AccessDenied, from a proxy or CDN"),
    ],
)
def test_an_empty_cache_gets_the_true_cause_at_once(hub, wrong, answer, asked, cause):
    put(hub, "VALUE = 1")
    hub.inject(wrong(answer), match=asked)
    with pytest.raises(HubError, match=cause) as raised:
        get_kernel(REPO)
    assert hub.pauses == [] and ("HF_TOKEN" in str(raised.value)) == (answer == "gated")


def test_a_403_for_a_file_is_a_refusal_only_if_the_hub_says_so(hub, stale, caplog):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    put(hub, "VALUE = 2")
    hub.inject(Status(403, {"X-Error-Code": "GatedRepo"}), match="/resolve/")
    with pytest.raises(HubError, match="is gated"):
        get_kernel(REPO)
    hub.reset()
    hub.inject(Status(403), match="/resolve/")
    assert get_kernel(REPO).VALUE == 1 and "proxy or CDN" in caplog.text


@pytest.mark.parametrize("asked", ["/refs", "/resolve/.*__init__"])
def test_a_hub_that_trickles_is_tried_twice(hub, wrong, asked, monkeypatch):
    put(hub, "VALUE = 1", files={"__init__.py": "#" * 100_000})
    monkeypatch.setattr("hubkernels.hub.connection.SILENCE_SECONDS", 1)
    hub.inject(wrong("trickle"), match=asked)
    with pytest.raises(HubError, match="no answer in time"):
        get_kernel(REPO)
    assert len(hub.pauses) == 1


def test_a_cached_kernel_loads_while_the_login_service_hangs(hub, stale, monkeypatch):
    put(hub, "VALUE = 1")
    get_kernel(REPO)
    hub.inject(Hang(), match="/oauth/token")
    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
        patch.setenv("HF_OIDC_RESOURCE", "me")
        patch.setenv("HF_OIDC_ID_TOKEN", "the job's identity")
        assert get_kernel(REPO).VALUE == 1 and ("POST", "/oauth/token") in hub.requests
