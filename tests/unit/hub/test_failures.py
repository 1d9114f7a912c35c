import pickle
import time
from email.utils import formatdate

import pytest
from huggingface_hub.utils import hf_raise_for_status, httpx
from hypothesis import example, given
from hypothesis import strategies as st

from hubkernels.errors import HubError
from hubkernels.hub.failures import Fault, RequestFailure
from hubkernels.redaction import remember_credential


def fault(status, headers=None):
    request = httpx.Request("PUT", "http://localhost/upload?signature=secret")
    with pytest.raises(Exception, match=str(status)) as raised:
        hf_raise_for_status(httpx.Response(status, headers=headers, request=request))
    wrapped = RuntimeError("as huggingface_hub wraps a failed upload")
    wrapped.__cause__ = raised.value
    return Fault.behind(wrapped)


def test_only_what_passes_by_itself_is_an_outage():
    statuses = [401, 403, 404, 408, 409, 412, 413, 429, 500, 501, 502, 503, 504, 507]
    assert [each for each in statuses if fault(each).is_outage] == [408, 429, 500, 502, 503, 504]
    assert Fault.behind(httpx.ConnectError("refused")).is_outage
    assert Fault.behind(OSError("disk full")) is None


def test_urls_tokens_and_escape_codes_stay_out_of_messages():
    assert fault(503).without_secrets() == "503: Service Unavailable"
    said = fault(
        403, {"X-Error-Message": "hf_abc123 may not \x1b[2J get http://localhost/a?signature=secret"}
    )
    remember_credential("hf_abc123")
    assert said.without_secrets() == "403: *** may not \\x1b[2J get URL"


def test_the_pause_may_be_a_date():
    date = formatdate(time.time() + 1000, usegmt=True)
    assert fault(429, {"Retry-After": date}).pause == pytest.approx(1000, abs=100)
    assert fault(429, {"RateLimit": '"api";r=3;t=50'}).pause is None


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126)))
@example("9" * 400)
@example("Mon, 1 Jan 99999999999999999999 00:00:00 GMT")
def test_any_retry_after_gives_a_pause_or_none(value):
    pause = fault(429, {"Retry-After": value}).pause
    assert pause is None or 0 <= pause < float("inf")


def test_a_failure_can_leave_a_worker_process():
    failure = RequestFailure(fault(503), "http://localhost", "org/name", "read")
    copy = pickle.loads(pickle.dumps(failure))
    assert isinstance(copy, HubError) and str(copy) == str(failure)
