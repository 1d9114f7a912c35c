"""Whatever happens to the publisher or the hub, the stock client gets one whole release."""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import kernels
import pytest
from huggingface_hub import constants
from support.hub import hub_in_process
from support.releases import (
    REPO,
    WRITE,
    branches,
    client_of,
    contents,
    cut_off,
    release,
    stock_client_of,
    text,
)

from hubkernels import retrying
from hubkernels.errors import HubError
from hubkernels.hub.failures import Fault

pytestmark = pytest.mark.slow

SOURCE = "from .part import NUMBER as _part\nNUMBER = {number}\nassert NUMBER == _part"
LARGE = 2**16


def publish(hub, number, *, version=1, large=False):
    files = {"part.py": f"NUMBER = {number}"} | (
        {"large.bin": str(number).encode().ljust(LARGE)} if large else {}
    )
    return release(
        hub, SOURCE.format(number=number), ["torch-cpu", "torch-cuda"], version=version, files=files
    )


def load(version=1):
    """The release's number, or None for no such version. The stock client checks the digest."""
    try:
        return kernels.get_kernel(REPO, version=version, trust_remote_code=True).NUMBER
    except ValueError as error:
        assert f"Version {version} not found" in str(error)
        return None


@contextmanager
def reader(version=lambda: 1, excused=lambda error: False):
    """Keeps loading meanwhile, and gives the numbers that it got."""
    seen, stop = [], threading.Event()

    def keep_loading():
        while not stop.wait(0.25):
            try:
                seen.append(load(version()))
            except Exception as error:
                if not excused(error):
                    raise

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(keep_loading)
        try:
            yield seen
        finally:
            stop.set()
        loading.result()


@pytest.fixture
def no_second_chance(monkeypatch):
    monkeypatch.setattr(retrying, "PAUSES", ())
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)  # Its retries are out of Python's reach.


@pytest.mark.parametrize("first", [True, False], ids=["first release", "update"])
def test_the_publisher_is_cut_off_at_every_write_in_turn(hub, monkeypatch, no_second_chance, first):
    # The large file travels apart from its commit.
    monkeypatch.setattr("hubkernels.server.limits.INLINE_BYTES", LARGE - 1)
    publish(hub, 0, large=not first)
    hub.reset()
    publish(hub, 1, version=1 + first, large=not first)
    writes = sum(bool(re.match(WRITE, " ".join(each))) for each in hub.requests)
    cuts = list(itertools.product(range(writes), ["done", "request"]))
    version, outcomes = 1, []
    with stock_client_of(hub.direct_url), reader(lambda: version) as seen:
        for number, (request, how) in enumerate(cuts, start=2):
            version = number + 1 if first else 1
            old = None if first else number - 1

            def attempt(number=number, version=version):
                return publish(hub, number, version=version, large=not first)

            assert cut_off(hub, request, how, attempt, match=WRITE)
            outcomes.append({old: "old", number: "new"}[load(version)])
            attempt()
            assert load(version) == number
            assert text(hub, "README.md", "main") == text(hub, "README.md", f"v{version}")
    print(f"{len(cuts)} cuts: {outcomes.count('old')} left the old release; {len(seen)} loads meanwhile")
    numbers = [each for each in seen if each is not None]
    assert set(outcomes) == {"old", "new"} and numbers == sorted(numbers) and seen
    assert not [name for name in branches(hub) if "draft" in name]


def test_the_publisher_is_cut_off_while_it_makes_the_repository(hub, no_second_chance):
    for request in range(5):
        assert cut_off(hub, request, "done", lambda: publish(hub, 1))
        publish(hub, 1)
        assert load() == 1
        hub.api.delete_repo(REPO, repo_type="kernel")


def test_the_hub_is_killed_during_commits(tmp_path, no_second_chance):
    with hub_in_process(tmp_path / "hub") as hub, client_of(hub.url, tmp_path / "cache"):
        publish(hub, 0)
        # A first download that loses its hub halfway ends in the stock client's error about missing files.
        assert load() == 0
        with reader(excused=lambda error: Fault.behind(error) and Fault.behind(error).is_outage) as seen:
            for number, delay in enumerate([0.002, 0.01, 0.03], start=1):
                killer = threading.Timer(delay, hub.kill)
                hub.inject(lambda request, killer=killer: killer.start(), match="POST .*/commit/v1", times=1)
                with suppress(HubError):
                    publish(hub, number)
                killer.join()
                hub.start()
                assert load() in (number - 1, number)
                publish(hub, number)
                assert load() == number
        assert seen == sorted(seen) and seen


@pytest.mark.parametrize("first", [True, False], ids=["first release", "update"])
def test_a_rival_slips_in_before_every_write_in_turn(hub, first):
    def start():
        with suppress(Exception):
            hub.api.delete_repo(REPO, repo_type="kernel")
        if not first:
            release(hub, "VALUE = 0", ["torch-metal"])
        hub.reset()

    start()
    release(hub, "VALUE = 1", ["torch-cpu"])
    writes = sum(each.method in ("POST", "DELETE") for each in hub.requests)
    for write in range(writes):
        start()

        def rival(request):
            release(hub, "VALUE = 2", ["torch-cuda"])

        hub.inject(rival, match="POST|DELETE", skip=write, times=1)
        release(hub, "VALUE = 1", ["torch-cpu"])
        assert_has_all(hub, ["torch-cpu", "torch-cuda", *["torch-metal"] * (not first)])


def test_four_publish_at_once(hub):
    names = ["torch-cpu", "torch-cuda", "torch-metal", "torch-rocm"]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                release, itertools.repeat(hub), itertools.repeat("VALUE = 1"), ([name] for name in names)
            )
        )
    assert_has_all(hub, names)


def assert_has_all(hub, names):
    assert {path.split("/")[1] for path in contents(hub) if path.startswith("build/")} == set(names)
    card = text(hub, "README.md")
    assert all(f"| {name} |" in card for name in names) and text(hub, "README.md", "main") == card
    assert set(branches(hub)) == {"main", "v1"}
