"""What every test shares: no way to a real Hub, and this repository's own kernel."""

import os
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies

import pytest
from hypothesis import settings

from hubkernels.toolchain.conda import channel_url

ROOT = Path(__file__).parent.parent
LOOPBACK = {None, "127.0.0.1", "::1", "localhost"}

# Set before huggingface_hub is imported, and inherited by every process that a test starts.
_hub_home = tempfile.TemporaryDirectory(prefix="hubkernels-tests-")
os.environ["HF_HOME"] = _hub_home.name
os.environ["HF_ENDPOINT"] = "http://no-hub.invalid"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
for name in ("HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "KERNELS_CACHE", "LOCAL_KERNELS"):
    os.environ.pop(name, None)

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


@pytest.fixture(scope="session")
def activation_build():
    """The folder of variants under test: HUBKERNELS_TEST_BUILD, else this checkout's, built if stale."""
    if chosen := os.environ.get("HUBKERNELS_TEST_BUILD"):
        return Path(chosen).resolve()
    import torch

    import hubkernels

    hubkernels.build(ROOT, only=[] if torch.version.cuda else ["*-cpu-*"])
    return ROOT / "build"


@pytest.fixture(scope="session")
def activation(activation_build):
    """The `activation` kernel, loaded by the stock client."""
    import kernels

    return kernels.get_local_kernel(activation_build)


@pytest.fixture(scope="session")
def plain_activation():
    """The variant with no binary."""
    import kernels

    import hubkernels

    if not (build := os.environ.get("HUBKERNELS_TEST_BUILD")):
        hubkernels.build(ROOT, only=["torch-universal"])
    with pytest.warns(UserWarning, match="slow path"):
        return kernels.get_local_kernel(Path(build or ROOT / "build").resolve() / "torch-universal")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param
