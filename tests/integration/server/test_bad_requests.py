"""Malformed and oversized requests get a reason, and change nothing."""

import base64
import json
import socket
from contextlib import ExitStack
from urllib.parse import quote, urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hubkernels.server import limits
from hubkernels.server.app import ROUTES

COMMIT = "/api/kernels/org/op/commit/v1"
HEADER = {"key": "header", "value": {"summary": "Change"}}


def added(path, content=b"new"):
    return {
        "key": "file",
        "value": {"path": path, "content": base64.b64encode(content).decode(), "encoding": "base64"},
    }


def ndjson(*lines):
    return "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)


def begun(hub, path, length):
    """A connection that has sent a request's headers and none of its body."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(hub.direct_url).port), timeout=20)
    headers = f"Host: localhost\r\nAuthorization: Bearer {hub.token}\r\nContent-Length: {length}"
    connection.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    return connection


@pytest.fixture(autouse=True)
def nothing_changes(hub):
    head = hub.upload("org/op", {"folder/file": b"old"})
    yield
    assert hub.api.kernel_info("org/op", revision="v1").sha == head
    assert [path.read_bytes() for path in hub.directory.glob("blobs/*")] == [b"old"]


def test_a_bad_line_refuses_the_whole_commit(http):
    bad_paths = ["../x", "/etc/x", "a/../../x", "a//b", "a\\..\\x", ".git/config", "a\0", "x" * 256, "folder"]
    bad_lines = ["{", "[" * 10_000, HEADER, {"key": "other"}, {"key": "file", "value": {"path": "a"}}]
    bad_lines += [{"key": "file", "value": {"path": "a", "content": "no base64!", "encoding": "base64"}}]
    bad_lines += [{"key": "file", "value": {"path": "a", "content": "!!!!", "encoding": "base64"}}]
    for line in [*bad_lines, *map(added, bad_paths), added("folder/file/below")]:
        answer = http.post(COMMIT, content=ndjson(HEADER, added("good"), line))
        assert answer.status_code == 400 and answer.json()["error"], line


def test_paths_do_not_leave_the_store(http):
    for path in ("../../hub.sqlite", "../hub.sqlite", "/etc/passwd"):
        for address in ("/kernels/org/op/resolve/v1/{}", "/kernels/org/op/resolve/{}/x", "/{}"):
            assert http.get(address.format(quote(path, safe=""))).status_code == 404
    for organization, name in (("..", "x"), ("org", "../x"), ("org", "a--b"), ("org", "x.git")):
        body = {"organization": organization, "name": name, "type": "kernel"}
        assert http.post("/api/repos/create", json=body).status_code == 400


@pytest.mark.parametrize("limit", ["COMMIT_BYTES", "COMMIT_LINE_BYTES", "FILE_BYTES", "FILES_IN_REVISION"])
def test_commits_have_limits(http, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    assert http.post(COMMIT, content=iter([ndjson(HEADER, added("a")).encode()])).status_code == 413


def test_a_file_over_the_limit_is_refused_before_it_is_sent(http):
    offer = {"files": [{"path": "a", "size": limits.FILE_BYTES + 1}]}
    assert http.post("/api/kernels/org/op/preupload/v1", json=offer).status_code == 413


@pytest.mark.parametrize(
    ("path", "length", "status"),
    [(COMMIT, 1 << 40, 413), ("/api/validate-yaml", 1 << 30, 413), (COMMIT, 100, 408)],
)
def test_a_huge_or_stalled_body_is_not_waited_for(hub, monkeypatch, path, length, status):
    monkeypatch.setattr(limits, "STALLED_SECONDS", 0.2)
    with begun(hub, path, length) as connection:
        assert int(connection.recv(100).split()[1]) == status


def test_a_commit_cut_off_between_lines_does_not_happen(hub):
    body = ndjson(HEADER, added("a"), "").encode()
    with begun(hub, COMMIT, len(body) + 100) as connection:
        connection.sendall(body)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(100) == b""


def test_stalled_uploads_do_not_keep_readers_waiting(hub, http):
    with ExitStack() as stack:
        for _ in range(64):
            stack.enter_context(begun(hub, COMMIT, 100))
        assert http.get("/kernels/org/op/resolve/v1/folder/file", timeout=20).content == b"old"


words = st.sampled_from(["v1", "main", "1", "²", "refs/pr/1", "%", "\0", "é", "0" * 40]) | st.text(min_size=1)
keys = st.sampled_from(["name", "organization", "type", "tag", "files", "path", "size", "objects", "oid"])
documents = st.recursive(
    st.none() | st.integers() | words,
    lambda inner: st.lists(inner) | st.dictionaries(keys, inner),
    max_leaves=6,
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    route=st.sampled_from(ROUTES),
    word=words,
    body=documents,
    query=st.sampled_from(["", "cursor", "commit", "ticket"]),
)
def test_no_request_is_an_internal_error(http, route, word, body, query):
    methods, path, _ = route
    segment = quote(word, safe="").replace(".", "%2E")
    values = dict.fromkeys(["revision", "number", "size", "path", "oid", "upload", "xorb"], segment)
    address = path.replace(":path", "").format(**values, org="org", name="op", ref="x" + segment)
    assert http.request(methods.split()[0], address, params={query: word}, json=body).status_code < 500
