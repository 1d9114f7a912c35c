"""What earlier releases really wrote. Commit d00fe6f still called itself 0.1.0, so its hash names it here."""

import tarfile
from pathlib import Path

import pytest


def unpack(release, folder):
    with tarfile.open(Path(__file__).with_name(f"stored-{release}.tar.xz")) as archive:
        archive.extractall(folder / "stored", filter="data")
    return folder / "stored"


@pytest.fixture(params=["0.1.0", "d00fe6f"])
def stored(request, tmp_path):
    """`hub`, the project `double` that the release published there, and `expected.json`.

    The hub has two releases on v1, a tag on the first, a benchmark in the second, a token and a PR.
    """
    return unpack(request.param, tmp_path)


@pytest.fixture
def stored_by_d00fe6f(tmp_path):
    """As `stored`, and also the wheel of `double` in `dist`, and `space`, whose wheels are on the hub.

    The Space names the folder `local` and three git repositories, which lie in `upstream`. `bridged` was
    built through the bridge, and `aten` against ATen. `tied` and `local` had the option `--abi aten`.
    """
    return unpack("d00fe6f", tmp_path)
