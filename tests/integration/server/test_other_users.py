"""Other users of the hub's machine can neither write to it nor read its private repos."""

import json
import os
import socket
import stat
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from huggingface_hub.utils import httpx
from support.hub import hub_in_process

import hubkernels
from hubkernels.errors import HubError
from hubkernels.server.store import Store

REPO = "org/op"
NOBODY = 65534


@contextmanager
def as_another_user():
    if os.geteuid():
        pytest.skip("only root can act as another user")
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def open_to_others(directory):
    """The files that the group or the world can read, given the rights of the folders on the way."""
    found = []
    for path in directory.iterdir():
        mode = path.stat().st_mode
        if path.is_dir() and mode & (stat.S_IRWXG | stat.S_IRWXO):
            found += open_to_others(path)
        elif mode & (stat.S_IRGRP | stat.S_IROTH):
            found.append(path)
    return found


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_with_no_token_only_the_hubs_own_user_writes(tmp_path):
    with hub_in_process(tmp_path / "hub", tokens=False) as hub:
        head = hub.upload(REPO, {"a": b""})
        address = urlsplit(hub.direct_url)
        ours, theirs = (HTTPConnection(address.hostname, address.port) for _ in range(2))
        ours.connect()
        with as_another_user():
            theirs.connect()

        def status(connection, method, path, headers):
            body = json.dumps({"organization": "org", "name": "op", "type": "kernel"})
            connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                response.read()
                return response.status

        with closing(ours), closing(theirs):
            for headers in ({}, {"X-Forwarded-For": "{}:{}".format(*ours.sock.getsockname())}):
                assert status(theirs, "DELETE", "/api/repos/delete", headers) == 401
            assert status(theirs, "POST", f"/api/kernels/{REPO}/branch/new", {}) == 401
            assert status(theirs, "GET", f"/api/kernels/{REPO}/xet-write-token/v1", {}) == 401
            assert status(theirs, "GET", f"/kernels/{REPO}/resolve/{head}/a", {}) == 200
            assert status(ours, "DELETE", "/api/repos/delete", {}) == 200


@pytest.mark.parametrize("platform", ["linux", "darwin"])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_our_own_connection_is_known_until_it_is_closed(monkeypatch, platform, host):
    from hubkernels.server.peer_user import is_own_user

    try:
        listener = socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0])
        client = socket.create_connection((host, listener.getsockname()[1]))
    except OSError:
        pytest.skip("needs IPv6")
    accepted, address = listener.accept()
    with listener, client, accepted, monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        assert is_own_user(address[:2], listener.getsockname()[:2])
        client.close()
        assert not is_own_user(address[:2], listener.getsockname()[:2])


def test_a_hub_is_open_to_other_users_until_it_has_a_private_repo(hub):
    hub.upload("org/public", {"a": b"public"})
    assert len(open_to_others(hub.directory)) == 2
    hub.upload(REPO, {"a": b"secret"}, private=True)
    assert open_to_others(hub.directory) == []


def test_a_hub_that_was_left_open_is_closed_by_the_next_command(hub):
    hub.upload(REPO, {"a": b"secret"}, private=True)
    (hub.directory / "blobs").chmod(0o755)
    (hub.directory / "hub.sqlite").chmod(0o644)
    hubkernels.list_tokens(hub.directory)
    assert open_to_others(hub.directory) == []


def test_a_mirror_is_closed_once_its_source_is_private(hub, tmp_path):
    hub.upload(REPO, {"a": b"secret"})
    hubkernels.mirror(REPO, tmp_path / "copy", hub=hub.directory)
    assert open_to_others(tmp_path / "copy")
    with Store(hub.directory).writing() as database:
        database.execute("UPDATE repos SET private = 1")
    for name in ("copy", "new"):
        hubkernels.mirror(REPO, tmp_path / name, hub=hub.directory)
        assert open_to_others(tmp_path / name) == []


def test_no_private_repo_is_made_where_others_cannot_be_shut_out(hub, http, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr("pathlib.Path.chmod", refuse)
    answer = http.post("/api/repos/create", json={"organization": "org", "name": "op", "private": True})
    assert answer.status_code == 403 and "a directory that you own" in answer.text
    assert not hub.api.repo_exists(REPO)


def test_another_user_is_told_why_the_hub_is_closed(hub, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(HubError, match="open only to its owner"):
        Store(hub.directory)


def test_no_browser_may_keep_a_private_answer(hub):
    hub.upload(REPO, {"a.png": b"secret"}, private=True)
    for path in ("/", f"/kernels/{REPO}", f"/kernels/{REPO}/resolve/v1/a.png"):
        answer = httpx.get(hub.direct_url + path, auth=("", hub.token), follow_redirects=True)
        assert (answer.status_code, answer.headers["cache-control"]) == (200, "no-store")
