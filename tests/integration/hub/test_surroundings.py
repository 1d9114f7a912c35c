"""Secrets, proxies and threads: what a call takes from its process, and that it leaves that alone."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import close_session, constants, get_session
from huggingface_hub.utils import are_progress_bars_disabled
from support.hub import Status, hub_in_thread
from support.releases import REPO, client_of, put, write_build, write_manifest

import hubkernels
from hubkernels.errors import HubError, UsageError

LARGE = {"large.bin": bytes(6 << 20)}  # It travels apart from the commit.

COMMANDS = {
    "get_kernel": lambda folder: hubkernels.get_kernel(REPO),
    "check": lambda folder, **hub: hubkernels.check(REPO, **hub),
    "verify": lambda folder, **hub: hubkernels.verify(REPO, **hub),
    "bench": lambda folder, **hub: hubkernels.bench(REPO, **hub),
    "doctor": lambda folder, **hub: hubkernels.doctor(REPO, **hub),
    "mirror": lambda folder, **hub: hubkernels.mirror(REPO, folder / "mirror", **hub),
    "publish": lambda folder, **hub: publish(folder / "project", **hub),
    "rollback": lambda folder, **hub: hubkernels.rollback(REPO, **hub),
}


def publish(project, files=None, variant="torch-rocm", **options):
    """By default with a variant that does not fit, so that no process is started to try it."""
    write_build(write_manifest(project), "VALUE = 1", [variant], files=files)
    return hubkernels.publish(project, build=False, **options)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with hub_in_thread(tmp_path_factory.mktemp("hub"), trust=["org"]) as hub:
        put(hub, "VALUE = 1")
        yield hub


def assert_no_secret(error, capfd):
    while error:
        assert "SECRET" not in repr(error)
        error = error.__cause__
    assert "SECRET" not in str(capfd.readouterr())


@pytest.mark.parametrize("command", COMMANDS)
def test_a_password_or_an_odd_token_is_refused_and_never_shown(hub, command, tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hubkernels.retrying.PAUSES", ())
    host = hub.url.removeprefix("http://")
    addresses = [f"http://ci:SECRET@{host}", f"ci:SECRET@{host}/x", f"{hub.url}?token=SECRET"]
    tokens = ["hf_SECRET\x01", "\u201chf_SECRET\u201d", "Bearer SECRET"]
    for url, token in [(url, None) for url in addresses] + [(hub.url, token) for token in tokens]:
        with client_of(url, tmp_path / "cache", token), pytest.raises(UsageError, match="HF_TOKEN") as raised:
            COMMANDS[command](tmp_path)
        assert_no_secret(raised.value, capfd)
    for url in addresses if command != "get_kernel" else ():
        with pytest.raises(UsageError, match="HF_TOKEN") as raised:
            COMMANDS[command](tmp_path, hub=url)
        assert_no_secret(raised.value, capfd)


def test_a_hub_that_echoes_the_token_does_not_get_it_printed(hub, tmp_path, capfd):
    hub.inject(Status(401, {"X-Error-Message": "hf_SECRET has expired"}), times=1)
    with client_of(hub.url, tmp_path, "hf_SECRET"), pytest.raises(HubError, match="has expired") as raised:
        hubkernels.check(REPO)
    assert_no_secret(raised.value, capfd)


@pytest.fixture
def proxy(monkeypatch, hub):
    """Sets ALL_PROXY. It names the test's hub, which speaks no SOCKS."""

    def set_proxy(scheme):
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("ALL_PROXY", hub.url.replace("http://", f"{scheme}://ci:SECRET@"))
        close_session()  # It reads the variables when it opens.

    yield set_proxy
    close_session()


def test_a_directory_is_within_reach_behind_a_socks_proxy_and_offline(proxy, tmp_path, monkeypatch):
    proxy("socks5")
    monkeypatch.setenv("KERNELS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    publish(tmp_path / "project", LARGE, "torch-universal", hub=tmp_path / "hub")
    assert hubkernels.doctor(REPO, hub=tmp_path / "hub").variant == "torch-universal"
    assert hubkernels.mirror(REPO, tmp_path / "copy", hub=tmp_path / "hub").downloaded_bytes > 6 << 20


def test_an_unusable_proxy_is_named_and_a_cached_kernel_still_loads(hub, proxy, tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("HUBKERNELS_RECHECK_SECONDS", "0")
    with client_of(hub.url, tmp_path):
        hubkernels.get_kernel(REPO)
        proxy("gopher")
        assert hubkernels.get_kernel(REPO).VALUE == 1
        with pytest.raises(HubError, match="ALL_PROXY") as raised:
            hubkernels.check(REPO)
    assert_no_secret(raised.value, capfd)


def process_state():
    settings = {name: value for name, value in vars(constants).items() if isinstance(value, str | bool)}
    session = get_session()
    return (
        dict(os.environ),
        settings,
        are_progress_bars_disabled(),
        session,
        [*session.event_hooks["request"]],
    )


def test_two_threads_that_publish_change_nothing_in_the_process(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELS_CACHE", str(tmp_path / "cache"))
    publish(tmp_path / "first", hub=tmp_path / "hub")  # Importing torch sets variables of its own.
    before, seen, together = process_state(), [], threading.Barrier(2, timeout=60)

    class Watcher(hubkernels.Progress):
        def activity(self, text):
            seen.append(process_state())

    def job(name):
        together.wait()
        publish(tmp_path / name, LARGE, repo=f"org/{name}", hub=tmp_path / "hub", progress=Watcher())
        hubkernels.doctor(f"org/{name}", hub=tmp_path / "hub", progress=Watcher())

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(job, ["one", "two"]))
    assert seen and all(state == before for state in [*seen, process_state()])
