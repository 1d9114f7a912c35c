"""Tiny releases and projects, and this process as a client of a test's hub."""

import hashlib
import tempfile
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants
from support.hub import Cut
from support.python_kernel import write_variant
from typer.testing import CliRunner

from hubkernels import retrying
from hubkernels.cli.app import app
from hubkernels.client import resolve
from hubkernels.errors import HubError
from hubkernels.hub.connection import Hub
from hubkernels.progress import Progress
from hubkernels.project.manifest import General
from hubkernels.publisher.destination import Destination
from hubkernels.publisher.release import Release
from hubkernels.publisher.upload import upload

REPO = "org/tiny-op"
HERE = "torch-cuda" if torch.version.cuda else "torch-cpu"
ELSEWHERE = "torch-cpu" if torch.version.cuda else "torch-cuda"  # It starts no process, which is quick.
# A read changes nothing, so to die in one is to die after the write before it.
WRITE = "(POST|PUT|DELETE) (?!.*/preupload/|.*/validate-yaml)"
BACKENDS = {"torch-universal": "cpu", "torch-cuda": "cuda", "torch-rocm": "rocm", "torch-metal": "metal"}


def write_build(root, source, variants=("torch-universal",), *, files=None, **metadata):
    """build/ under `root`. Equal arguments give equal files, as with a real builder."""
    files = {"__init__.py": source, **(files or {})}
    for name in variants:
        key = hashlib.sha256(repr((name, files, metadata)).encode()).hexdigest()[:16]
        backend = BACKENDS.get(name, "cuda" if "-cu1" in name else "cpu")
        write_variant(root / "build" / name, files, **{"backend": backend, "id": f"_tiny_{key}", **metadata})
    return root


def write_manifest(root, *, version=1, source="", cases=None, more=""):
    """A Python-only project, which `hubkernels build` can build."""
    (root / "torch-ext" / "tiny_op").mkdir(parents=True, exist_ok=True)
    (root / "torch-ext" / "tiny_op" / "__init__.py").write_text(textwrap.dedent(source))
    (root / "build.toml").write_text(
        f'[general]\nname = "tiny-op"\nversion = {version}\nlicense = "MIT"\nedition = 5\n'
        f'backends = ["cpu", "cuda"]\n[general.hub]\nrepo-id = "{REPO}"\n{more}\n[torch-noarch]\n'
    )
    if cases:
        (root / "cases").mkdir(exist_ok=True)
        header = "import torch\nfrom hubkernels import Benchmark, Case\n"
        (root / "cases" / "tiny.py").write_text(header + textwrap.dedent(cases))
    return root


def put(hub, source, variants=("torch-universal",), *, repo=REPO, version=1, private=False, **more):
    """Straight onto the hub, past its proxy and our publisher. Returns the commit."""
    with tempfile.TemporaryDirectory() as folder:
        build = write_build(Path(folder), source, variants, version=version, **more)
        return hub.upload(repo, build, branch=f"v{version}", private=private)


def release(
    hub, source, variants=("torch-universal",), *, version=1, private=False, is_partial=False, **options
):
    """The publisher's upload alone: no build, check or fresh process. Its notes go to `hub.notes`."""
    general = General(name="tiny-op", version=version, license="MIT", backends=["cpu"])
    content = {name: options.pop(name) for name in ("files", "archs", "id", "provenance") if name in options}
    if "built_from" in options:
        content["hubkernels"] = {"source": options.pop("built_from")}
    progress = Progress()
    progress.note = hub.notes.append
    with tempfile.TemporaryDirectory() as folder:
        build = write_build(Path(folder), source, variants, version=version, **content)
        to = Destination(Hub(hub.url, hub.token, progress=progress), REPO, f"v{version}", private, **options)
        return upload(Release(build, general, is_partial), to)


def cut_off(hub, request, how, action, match=""):
    """As if the publisher died in that request, of those that match: no later one arrives.

    False if it needs fewer.
    """
    died = []

    def die(request):
        died.append(request)
        hub.inject(Cut("start"))
        return Cut(how)

    hub.reset()
    hub.inject(die, match=match, skip=request, times=1)
    with suppress(HubError):
        action()
    hub.reset()
    return bool(died)


def cli(*arguments):
    """All that a command prints. It must succeed."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def branches(hub):
    return {
        each.name: each.target_commit for each in hub.api.list_repo_refs(REPO, repo_type="kernel").branches
    }


def contents(hub, revision="v1"):
    """Every file's hash, by path."""
    tree = hub.api.list_repo_tree(REPO, recursive=True, repo_type="kernel", revision=revision)
    return {entry.path: entry.blob_id for entry in tree if hasattr(entry, "blob_id")}


def text(hub, path, revision="v1"):
    with tempfile.TemporaryDirectory() as folder:
        file = hub.api.hf_hub_download(REPO, path, repo_type="kernel", revision=revision, local_dir=folder)
        return Path(file).read_text(encoding="utf-8")


def forget_outages():
    """As a new process would have."""
    resolve._down_until.clear()
    resolve._warned.clear()


@contextmanager
def stock_client_of(url, token=None):
    """`kernels` takes no endpoint, and huggingface_hub reads HF_ENDPOINT only when it is imported."""
    files = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "ENDPOINT", url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        patch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", not token)
        for name, value in Hub(url, token).environment.items():
            patch.setenv(name, value)
        yield


@contextmanager
def client_of(url, cache, token=None):
    """Both clients of this process use that hub and that cache. Waits are noted in the list, and skipped."""
    pauses = []
    forget_outages()
    with pytest.MonkeyPatch.context() as patch, stock_client_of(url, token):
        patch.setenv("KERNELS_CACHE", str(cache))
        patch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=lambda seconds: None))
        patch.setattr(retrying, "time", SimpleNamespace(sleep=pauses.append, time=retrying.time.time))
        yield pauses
