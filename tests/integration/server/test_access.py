"""Tokens, private repos, browsers and the `serve` and `token` commands."""

import json
import signal
from urllib.parse import urlsplit

import pytest
from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import httpx
from support.hub import hub_in_process

from hubkernels.server import embedded_hub, limits
from hubkernels.server.app import ROUTES
from hubkernels.server.tokens import create_token, revoke_token

KERNEL = {"repo_type": "kernel"}
CREATE = {"organization": "org", "name": "op", "type": "kernel"}
OPEN_TO_ALL = ("validate-yaml", "paths-info", "/{path:path}")


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def filled(path):
    values = {"org": "org", "name": "op", "revision": "v1", "ref": "v1", "number": 1, "size": 1, "path": "a"}
    return path.replace(":path", "").format(**values, oid="0" * 64, upload="0", xorb="0")


@pytest.fixture
def open_hub(tmp_path):
    with hub_in_process(tmp_path / "hub", tokens=False) as running:
        yield running


def test_every_write_needs_a_token_that_may_write_there(hub, http):
    head = hub.upload("org/op", {"a": b""})
    reader = create_token(hub.directory, "reader", read_only=True)
    stranger = create_token(hub.directory, "stranger", organizations=["other"])
    writes = [(m, p) for m, p, _ in ROUTES if (m != "GET" or "write" in p) and not p.endswith("/{path:path}")]
    del http.headers["Authorization"]
    body = {**CREATE, "tag": "t", "files": [], "operation": "upload", "objects": []}
    for method, path in writes:
        if "/models/" in path and "paths-info" in path:  # There is no model to read.
            continue
        for token in (None, "hf_unknown", reader, stranger):
            status = http.request(method, filled(path), json=body, headers=bearer(token)).status_code
            if path == "/sign-out":  # It ends only the caller's own session.
                assert status == 303
                continue
            assert status in ((200,) if any(word in path for word in OPEN_TO_ALL) else (401, 403)), path
    assert len(writes) > 12
    assert hub.api.kernel_info("org/op", revision="v1").sha == head


def test_every_read_of_a_private_repo_looks_like_a_missing_one(hub, http):
    reader = create_token(hub.directory, "reader", read_only=True, organizations=["ORG"])
    stranger = create_token(hub.directory, "stranger", organizations=["other"])
    reads = [(m, filled(p)) for m, p, _ in ROUTES if "{name}" in p and (m == "GET" or "paths-info" in p)]
    del http.headers["Authorization"]

    def answers(token):
        responses = [http.request(*read, headers=bearer(token)) for read in [*reads, ("GET", "/")]]
        return [(each.status_code, each.text) for each in responses]

    before = [answers(token) for token in (None, "hf_unknown", stranger)]
    hub.upload("org/op", {"a": b"secret"}, private=True)
    assert [answers(token) for token in (None, "hf_unknown", stranger)] == before
    assert (200, "secret") in answers(reader)
    assert "org/op" in http.get("/", auth=("anyone", reader)).text
    revoke_token(hub.directory, "reader")
    assert answers(reader) == before[1]


def test_a_hash_does_not_open_another_repos_file(hub, http):
    hub.upload("org/secret", {"a": b"secret"}, private=True)
    hub.upload("org/op", {"a": b""})
    sha256 = next(path.name for path in hub.directory.glob("blobs/*") if path.read_bytes())
    lines = [
        {"key": "header", "value": {"summary": "x"}},
        {"key": "lfsFile", "value": {"path": "a", "oid": sha256}},
    ]
    answer = http.post("/api/kernels/org/op/commit/v1", content="\n".join(map(json.dumps, lines)))
    assert "were not uploaded" in answer.text


def test_an_upload_ticket_is_for_one_file_and_expires(hub, http, monkeypatch):
    hub.upload("org/op", {"a": b""})

    def address():
        batch = {"operation": "upload", "objects": [{"oid": "0" * 64, "size": 1}]}
        answer = http.post("/kernels/org/op.git/info/lfs/objects/batch", json=batch).json()
        return answer["objects"][0]["actions"]["upload"]["href"]

    assert "size and hash" in http.put(address(), content=b"x").text
    assert http.put(address().replace("/1?", "/2?"), content=b"xx").status_code == 403
    monkeypatch.setattr(limits, "UPLOAD_SECONDS", -1)
    assert http.put(address(), content=b"x").status_code == 403


def test_only_the_named_organizations_are_trusted(hub):
    trusted = [hub.api.get_organization_overview(name).trustedKernelPublisher for name in ("org", "other")]
    assert trusted == [True, False]


def test_with_no_setup_the_hubs_user_writes_until_there_is_a_token(open_hub, command):
    api = HfApi(open_hub.url, token=False)
    api.create_repo("org/op", **KERNEL)
    with pytest.raises(HfHubHTTPError, match="private repo needs a token"):
        api.create_repo("org/private", private=True, **KERNEL)
    token = command("token", open_hub.directory, "ci", "--org", "org").stdout.strip()
    HfApi(open_hub.url, token).create_repo("org/private", private=True, **KERNEL)
    assert command("token", open_hub.directory).stdout.split()[3:] == ["ci", "write", "org"]
    assert command("token", open_hub.directory, "ci").returncode == 2
    assert command("token", open_hub.directory, "ci", "--revoke").returncode == 0
    for sent in (False, token):
        with pytest.raises(HfHubHTTPError, match="hubkernels token"):
            HfApi(open_hub.url, sent).create_repo("org/late", **KERNEL)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example.com"},
        {"Host": "127.0.0.1.example.com"},
        {"Host": "odd$name.example.com"},
    ],
)
def test_a_web_page_cannot_write_even_with_a_token(http, headers):
    assert http.post("/api/repos/create", json=CREATE, headers=headers).status_code == 403
    assert http.post("/api/repos/create", json=CREATE).status_code == 200


def test_a_hub_without_tokens_takes_no_forwarded_writes(open_hub):
    forwarded = {"X-Forwarded-For": "192.0.2.1"}
    assert httpx.post(f"{open_hub.url}/api/repos/create", json=CREATE, headers=forwarded).status_code == 401


def test_with_tokens_a_proxy_may_give_the_hub_another_name(hub, http):
    token = create_token(hub.directory, "ci")
    proxied = {"Host": "kernels.example.com", "X-Forwarded-Proto": "https", **bearer(token)}
    answer = http.post("/api/repos/create", json=CREATE, headers=proxied)
    assert answer.json()["url"] == "https://kernels.example.com/kernels/org/op"


def test_no_token_or_ticket_reaches_the_store_or_the_log(open_hub, transport):
    open_hub.token = "hf_the_users_real_token"
    open_hub.upload("org/op", {"small": b"", "large": bytes(limits.INLINE_BYTES + 1)})
    made = create_token(open_hub.directory, "ci")
    with pytest.raises(HfHubHTTPError):
        open_hub.api.create_repo("org/refused", **KERNEL)
    HfApi(open_hub.url, made).whoami()
    open_hub.process.send_signal(signal.SIGINT)
    assert open_hub.process.wait() == 0
    log = open_hub.log.read_bytes()
    assert b"POST /api/kernels/org/op/commit/v1 200" in log and b"Traceback" not in log
    kept = log + b"".join(path.read_bytes() for path in open_hub.directory.rglob("*") if path.is_file())
    assert not [word for word in (open_hub.token, made, "ticket=") if word.encode() in kept]


def test_serve_and_an_embedded_hub_share_a_directory(open_hub):
    with embedded_hub(open_hub.directory) as embedded:
        api = HfApi(embedded.url, embedded.token)
        api.create_repo("org/private", private=True, **KERNEL)
        head = open_hub.upload("org/op", {"a": b""})
        assert api.kernel_info("org/op", revision="v1").sha == head
        assert not open_hub.api.repo_exists("org/private", **KERNEL)
        assert httpx.post(f"{embedded.url}/api/repos/create", json=CREATE).status_code == 401


def test_serve_says_why_it_cannot_listen(hub, command):
    beyond = command("serve", hub.directory, "--host", "0.0.0.0", "--port", 0)
    assert beyond.returncode == 2 and "hubkernels token" in beyond.stderr
    taken = command("serve", hub.directory, "--port", urlsplit(hub.url).port)
    assert taken.returncode == 2 and "--port" in taken.stderr
