"""Commits through huggingface_hub, and what we add to them: time limits, a known parent and fresh tokens."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from support.hub import Hang, Status, hub_in_thread
from support.releases import ELSEWHERE, HERE, client_of, write_build, write_manifest

import hubkernels
from hubkernels.errors import HubError, ProjectError, ReleaseError, UsageError
from hubkernels.hub import writing
from hubkernels.hub.connection import Hub, open_hub

REPO = "org/op"
FILES = {"a b/#ü%41.txt": b"text", "empty": b"", "large.bin": bytes(range(256)) * 25_000}


@pytest.fixture
def hub(tmp_path):
    with hub_in_thread(tmp_path / "hub") as hub:
        writing.create_repo(Hub(hub.url, hub.token), REPO)
        yield hub


def commit(to, folder, files, **options):
    added = {}
    for number, (path, content) in enumerate(files.items()):
        added[path] = folder / str(number)
        added[path].write_bytes(content)
    options.setdefault("parent", to.info(REPO).commit)
    return writing.create_commit(to, REPO, "main", title="Add", added=added, **options)


def count(hub, part):
    return sum(part in path for _, path in hub.requests)


@pytest.mark.parametrize("route", ["directory", "LFS", "Xet"])
def test_files_arrive_whole_by_every_route(hub, tmp_path, monkeypatch, route):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", route == "LFS")
    monkeypatch.setenv("HF_TOKEN", hub.token)
    with open_hub(hub.directory if route == "directory" else hub.url) as to:
        made = commit(to, tmp_path, FILES)
    assert bool(count(hub, "/xet/")) == (route == "Xet")
    for path, content in FILES.items():
        copy = hub.api.hf_hub_download(REPO, path, repo_type="kernel", revision=made.oid, cache_dir=tmp_path)
        assert Path(copy).read_bytes() == content


def test_equal_large_files_are_sent_once(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)  # Xet finds equal chunks by itself.
    files = {f"{folder}/op.so": FILES["large.bin"] for folder in "abc"}
    made = commit(Hub(hub.url, hub.token), tmp_path, files)
    assert [method for method, _ in hub.requests].count("PUT") == 1
    for path, content in files.items():
        copy = hub.api.hf_hub_download(REPO, path, repo_type="kernel", revision=made.oid, cache_dir=tmp_path)
        assert Path(copy).read_bytes() == content


def test_a_commit_that_hangs_is_given_up_on_and_not_sent_again(hub, tmp_path, monkeypatch):
    arrived = threading.Event()
    hub.inject(lambda request: monkeypatch.setattr(writing, "WRITE_SECONDS", 0.2), match="/preupload/")
    hub.inject(lambda request: arrived.set() or Hang(), match="/commit/")
    with pytest.raises(HubError, match=r"Cannot write to .*no answer in time"):
        commit(Hub(hub.url, hub.token), tmp_path, {"a": b"a"})
    assert arrived.wait(60) and count(hub, "/commit/") == 1


@pytest.mark.parametrize("pr", [False, True])
def test_a_rival_who_committed_the_same_file_is_noticed(hub, tmp_path, pr):
    to = Hub(hub.url, hub.token)
    parent = to.info(REPO).commit
    hub.upload(REPO, {"a": b"a", "theirs": b"b"}, branch="main")
    with pytest.raises(HubError) as raised:
        commit(to, tmp_path, {"a": b"a"}, parent=parent, pr=pr)
    assert raised.value.status == 412


def test_a_path_that_huggingface_hub_refuses_is_named(hub, tmp_path):
    with pytest.raises(ReleaseError, match=r"build/x/\.cache/a"):
        commit(Hub(hub.url, hub.token), tmp_path, {"build/x/.cache/a": b"a"})


def test_a_directorys_refusals_arrive_and_its_writing_process_ends(hub):
    with open_hub(hub.directory) as to:
        with pytest.raises(HubError, match=r"Cannot create .*409: org/op exists already"):
            writing.create_repo(to, REPO)
        process = to.writer._process
    assert process.returncode is not None


def test_an_empty_file_outlives_the_loss_of_its_blob(hub, tmp_path):
    commit(Hub(hub.url, hub.token), tmp_path, {"empty": b""})
    for blob in hub.directory.glob("blobs/*"):
        blob.unlink()
    assert hubkernels.mirror(REPO, tmp_path / "copy", hub=hub.url).downloaded_files == 1


def test_an_old_huggingface_hub_is_named_before_the_build(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.__version__", "1.33.0")
    project = write_manifest(tmp_path / "project")
    with pytest.raises(UsageError, match=r'1\.33\.0 is installed.\n.*"huggingface_hub>=2\.4"'):
        hubkernels.publish(project, hub=tmp_path / "hub")
    assert not (project / "build").exists() and not (tmp_path / "hub").exists()


@pytest.fixture
def answer(hub):
    """Has the hub answer a path with the status and the JSON that a function makes of the request's."""
    functions = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = functions[self.path](
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def add(path, function):
        functions[path] = function
        hub.inject(Status(307, {"Location": f"http://127.0.0.1:{server.server_port}{path}"}), match=path)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield add
        server.shutdown()


@pytest.mark.parametrize(
    ("front_matter", "is_early"),
    [
        ("license: bogus\n", True),
        ("{% if license %}license: bogus-{{ license }}\n{% endif %}", True),
        ("license: bogus\ntags: {{ functions }}\n", False),
    ],
)
def test_a_card_that_the_hub_refuses_is_found_as_early_as_it_can_be(
    hub, answer, tmp_path, front_matter, is_early
):
    def validate(request):
        assert "Private" not in request["content"] and request["repoType"] == "kernel"
        return 400, {"errors": [{"message": '"license" must be one of [mit]'}]}

    answer("/api/validate-yaml", validate)
    project = write_manifest(tmp_path / "project")
    (project / "CARD.md").write_text(f"---\n{front_matter}---\nPrivate. {{{{ usage }}}}")
    with (
        client_of(hub.url, tmp_path / "cache", hub.token),
        pytest.raises(ProjectError, match=r'CARD\.md .*"license" must be one of'),
    ):
        hubkernels.publish(project, only=[ELSEWHERE])
    assert (project / "build").exists() != is_early and count(hub, "/commit/") == 0


def test_a_trusted_publishers_token_is_fetched_again_after_a_long_build(hub, answer, tmp_path, monkeypatch):
    issued, clock = [], SimpleNamespace(monotonic=lambda: 0)

    def exchange(request):
        issued.append(hubkernels.create_token(hub.directory, f"ci{len(issued)}"))
        return 200, {"access_token": issued[-1], "expires_in": 3600}

    class AnHourPasses(hubkernels.Progress):
        def activity(self, text):
            if text == "Checking the variants":
                hubkernels.revoke_token(hub.directory, "ci0")
                clock.monotonic = lambda: 3601

    answer("/oauth/token", exchange)
    monkeypatch.setattr("huggingface_hub.utils._auth.time", clock)
    monkeypatch.setattr("huggingface_hub.utils._auth._OIDC_TOKEN_CACHE", None)
    source = "import huggingface_hub\nassert huggingface_hub.get_token() is None"
    project = write_build(write_manifest(tmp_path / "project"), source, [HERE])
    with client_of(hub.url, tmp_path / "cache"), monkeypatch.context() as patch:
        patch.setenv("HF_OIDC_RESOURCE", "kernels/org/tiny-op")
        patch.setenv("HF_OIDC_ID_TOKEN", "the job's identity")
        assert hubkernels.publish(project, build=False, progress=AnHourPasses()).loaded_back.loaded
    assert len(issued) == 2


def test_a_trusted_publisher_that_the_hub_does_not_know_is_named(hub, answer, tmp_path, monkeypatch):
    answer("/oauth/token", lambda request: (400, {"error": "invalid_grant"}))
    with client_of(hub.url, tmp_path / "cache"), monkeypatch.context() as patch:
        patch.setenv("HF_OIDC_RESOURCE", "kernels/org/other")
        patch.setenv("HF_OIDC_ID_TOKEN", "the job's identity")
        with pytest.raises(UsageError, match=r"invalid_grant.*\n.*HF_OIDC_RESOURCE"):
            hubkernels.publish(write_manifest(tmp_path / "project"))
