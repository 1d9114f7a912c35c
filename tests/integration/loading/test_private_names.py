"""A kernel still loads after `kernels` has dropped a private name that we use."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import kernels
import pytest
from support.checkout import ROOT
from support.releases import ELSEWHERE, HERE, REPO, put

from hubkernels import get_kernel
from hubkernels.client import stock
from hubkernels.errors import HubkernelsError, LoadError
from hubkernels.hub import stock_choice
from hubkernels.hub.kernels_internals import private_module

NAMES = ["ArchValidator", "DepTreeNode", "LocalKernel", "RemoteKernel", "default_metadata_validators"]
NAMES += ["DigestValidator", "default_kernel_validators", "parse_variant", "resolve_variants"]
TOP = "from kernels import get_kernel_dep\nVALUE = get_kernel_dep('org/base').VALUE + 1"


def put_with_dependency(hub):
    put(hub, "VALUE = 1", repo="org/base")
    put(hub, "VALUE = 'the wrong variant'", [ELSEWHERE, "torch-universal"])
    put(hub, TOP, [HERE], **{"kernel-depends": [{"repo-id": "org/base", "version": 1}]})


@pytest.fixture
def remove(monkeypatch):
    """Hides a name from us. The stock client keeps it, as a release that had renamed it would."""

    def hide(gone):
        def without(module):
            names = vars(private_module(module))
            return SimpleNamespace(**{name: value for name, value in names.items() if name != gone})

        for user in (stock, stock_choice):
            monkeypatch.setattr(user, "private_module", without)

    return hide


@pytest.mark.parametrize("name", NAMES)
def test_without_one_name(hub, remove, name):
    remove(name)
    put_with_dependency(hub)
    assert get_kernel(REPO).VALUE == 2


def test_the_checks_and_the_repair_remain(hub, remove, caplog, tmp_path):
    remove("DepTreeNode")
    put(hub, "VALUE = 'checked'")
    file = Path(get_kernel(REPO).__file__)
    assert "its signature is not checked" in caplog.text
    file.write_text("VALUE = 'damaged'")
    assert get_kernel(REPO).VALUE == "checked" and file.read_text() == "VALUE = 'checked'"

    put(hub, "", version=2, **{"kernels-minver": "99.0.0"})
    with pytest.raises(LoadError, match="requires kernels>=99"):
        get_kernel(REPO, revision="v2")
    put(hub, "", repo="stranger/op")
    put(hub, "", version=3, **{"kernel-depends": [{"repo-id": "stranger/op", "version": 1}]})
    with pytest.raises(HubkernelsError, match="not from a trusted publisher"):
        get_kernel(REPO, revision="v3")


def test_with_a_release_that_has_moved_and_renamed_them_all(hub, tmp_path):
    copy = tmp_path / "site" / "kernels"
    shutil.copytree(Path(kernels.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for file in copy.rglob("*.py"):
        file.write_text(re.sub(rf"\b({'|'.join(NAMES)}|_internals)\b", r"\1_2", file.read_text()))
    for folder in copy.glob("_internals"):
        folder.rename(copy / "_internals_2")
    put_with_dependency(hub)
    code = f"import hubkernels; print(hubkernels.get_kernel({REPO!r}).VALUE)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=copy.parent, env=hub.environment(), capture_output=True, text=True
    )
    assert done.stdout == "2\n" and "has changed" in done.stderr, done.stderr


def test_no_other_file_uses_a_private_name():
    private = re.compile(r"\bkernels\._[a-z]|^\s*(from|import) kernels\.|private_module\(", re.MULTILINE)
    users = {file.name for file in (ROOT / "hubkernels").rglob("*.py") if private.search(file.read_text())}
    assert users == {"kernels_internals.py", "stock_choice.py", "stock.py"}
