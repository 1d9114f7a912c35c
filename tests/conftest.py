"""What every test shares: no way to a real Hub, a cache of its own, and this repository's own kernel."""

import gc
import os
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit
from urllib.request import getproxies

import pytest
from filelock import FileLock
from hypothesis import settings
from hypothesis.configuration import set_hypothesis_home_dir
from support.checkout import ROOT, copy_project

from hubkernels import redaction
from hubkernels.paths import cache_dir
from hubkernels.toolchain.conda import channel_url

LOOPBACK = {None, "127.0.0.1", "::1", "localhost"}

# Set before huggingface_hub is imported, and inherited by every process that a test starts.
_hub_home = tempfile.TemporaryDirectory(prefix="hubkernels-tests-")
os.environ["HF_HOME"] = _hub_home.name
os.environ["HF_ENDPOINT"] = "http://no-hub.invalid"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
for name in ("HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "KERNELS_CACHE", "LOCAL_KERNELS"):
    os.environ.pop(name, None)

# Of the user's cache, tests share only the toolchains. The workers of `pytest -n` inherit the folder.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="hubkernels-tests-")
    (cache_dir() / "toolchains").mkdir(parents=True, exist_ok=True)
    Path(_cache.name, "toolchains").symlink_to(cache_dir() / "toolchains")
    os.environ["HUBKERNELS_CACHE"] = _cache.name
SHARED = cache_dir() / "tests"

# The tests start Python many hundred times, so that must be quick.
startup = str(ROOT / "tests" / "support" / "startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), startup]))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
gc.set_threshold(100_000)
# An idle thread that spins takes its core from the other worker.
os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}

# Under nohup or `&` these are ignored, and commands would inherit that. A handler is not inherited.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

set_hypothesis_home_dir(SHARED / "hypothesis")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def refuse_other_hosts(event, arguments):
    """A test may reach loopback, and the place that compilers come from."""
    if event != "socket.getaddrinfo" or arguments[0] in LOOPBACK:
        return
    proxies = [url for scheme, url in getproxies().items() if scheme != "no"]
    if arguments[0] not in {urlsplit(url).hostname for url in [channel_url(), *proxies]}:
        pytest.fail(f"a test tried to reach {arguments[0]!r}; Hub tests must use the embedded hub")


sys.addaudithook(refuse_other_hosts)


def pytest_collection_modifyitems(config, items):
    """Deselects the GPU's tests where there is none, so that the skips which remain mean something."""
    for_gpu = [item for item in items if needs_gpu(item)]
    if not for_gpu:
        return
    import torch

    if not torch.cuda.is_available():
        config.hook.pytest_deselected(items=for_gpu)
        items[:] = [item for item in items if not needs_gpu(item)]


def needs_gpu(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return item.path.is_relative_to(ROOT / "tests" / "gpu") or parameters.get("device") == "cuda"


def built_activation(only):
    """The folder of variants under test: HUBKERNELS_TEST_BUILD, or else that of a copy of this checkout.

    The copy takes build/ along, so after `hubkernels build` nothing is compiled again.
    """
    if chosen := os.environ.get("HUBKERNELS_TEST_BUILD"):
        return Path(chosen).resolve()
    import hubkernels

    project = SHARED / "activation"
    with FileLock(SHARED / "activation.lock"):
        if not project.exists():
            copy_project(project, with_build=True)
    hubkernels.build(project, only=only)
    return project / "build"


@pytest.fixture(scope="session")
def activation_build():
    import torch

    return built_activation([] if torch.version.cuda else ["*-cpu-*", "torch-universal"])


@pytest.fixture(scope="session")
def activation(activation_build):
    """The `activation` kernel, loaded by the stock client."""
    import kernels

    return kernels.get_local_kernel(activation_build)


@pytest.fixture(scope="session")
def plain_activation():
    """The variant with no binary."""
    import kernels

    build = built_activation(["torch-universal"])
    with pytest.warns(UserWarning, match="slow path"):
        return kernels.get_local_kernel(build / "torch-universal")


@pytest.fixture(autouse=True)
def own_environment():
    """Two fixtures that set one variable can undo it in the wrong order, and so leave it to later tests."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True)
def no_known_secrets():
    """A secret that one test has taught the process must not help another to hide it."""
    redaction._credentials.clear()
    redaction._variables.clear()
    redaction._learn_variable.cache_clear()


@pytest.fixture(scope="module")
def empty_index():
    """A Space's lines are resolved against no index, unless a test gives one. Builds keep pip's own."""
    from hubkernels.sources import pip_settings

    configuration = pip_settings._configuration

    def of_the_test(variables):
        is_given = dict(variables).get("PIP_CONFIG_FILE") == os.devnull
        return configuration(variables) if is_given else {"index-url": "file:///no-index"}

    with mock.patch.object(pip_settings, "_configuration", of_the_test):
        yield


@pytest.fixture
def one_architecture(monkeypatch):
    """With a CUDA torch and no GPU, a build for this machine would be one for every GPU."""
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.param
