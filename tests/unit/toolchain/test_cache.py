"""Pruning takes what we made and no longer use, and nothing else."""

import os
import pwd
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from filelock import FileLock
from support.projects import snapshot, write_files

import hubkernels
from hubkernels.errors import ToolchainError
from hubkernels.progress import SILENT
from hubkernels.toolchain import store

FILES = {
    "toolchains/ccache-6edb1b03f0/bin/ccache": "",
    "toolchains/cuda-12.8-96b13a7747/bin/nvcc": "",
    "toolchains/.gcc-x86_64-5549dbb768/downloads/gcc.conda": "",
    "local/extension-0a1b2c3d4e/ext.so": "",
    "local/run-cu130torch2.11-python-3.12-0a1b2c3d4e/pyvenv.cfg": "",
    "toolchains/.pruned-1798217346000000000/bin/nvcc": "",
    "builds/activation-3ff9a73e17e0/.hk/project": "/",
    "kernels/0123456789abcdef01234567/build.toml": "",
    "ccache/a/CACHEDIR.TAG": "",
    "ccache/a/0/object": "",
}
ENTRIES = [Path(*Path(name).parts[:2]) for name in FILES if not name.startswith("ccache/")]
OURS = FILES | {f"{entry}/{store.MARKER}": entry.name for entry in ENTRIES}
USERS = {
    "toolchains/cuda-12.6-0123456789/bin/nvcc": "",
    "builds/nightly/model.bin": "weights",
    "builds/run-202612250000/model.bin": "weights",
    "builds/.DS_Store": "",
    "toolchains/.git/HEAD": "",
    "toolchains/nightly-2026122500/bin/gcc": "",
    "toolchains/cuda-12.8/bin/nvcc": "",
    "kernels/mine/build.toml": "",
    "ccache/ccache.conf": "max_size = 50G",
    "ccache/b/notes.txt": "",
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBKERNELS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def install(name="tool"):
    return store.installed(name, "", lambda folder, _: (folder / "file").touch(), SILENT)


def age(folder, days=31):
    then = time.time() - days * 86400
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (then, then), follow_symlinks=False)


def contents(cache):
    return {name for name in snapshot(cache) if not name.startswith("locks/")}


def test_only_what_we_made_goes(cache, tmp_path):
    write_files(cache, OURS | USERS)
    shutil.copytree(install(), cache / "toolchains/backup")
    (cache / "toolchains/cuda-13.0-12b5e5bcf9").symlink_to(write_files(tmp_path / "linked", {"nvcc": ""}))
    backup = {name for name in contents(cache) if "/backup/" in name}
    listed = hubkernels.cache_entries()
    assert hubkernels.prune_cache(0) == listed
    assert contents(cache) == USERS.keys() | backup
    assert (cache / "toolchains/cuda-13.0-12b5e5bcf9/nvcc").exists()


def test_a_ccache_folder_is_not_ours_where_we_never_ran_ccache(cache):
    write_files(cache, {"ccache/a/CACHEDIR.TAG": ""})
    assert hubkernels.prune_cache(0) == []


def test_every_kind_of_entry_prunes_by_age(cache):
    write_files(cache, OURS)
    assert {entry.path.name[:4] for entry in hubkernels.prune_cache()} == {".gcc", ".pru"}
    age(cache)
    assert {entry.kind for entry in hubkernels.prune_cache()} == {"toolchain", "build", "source", "objects"}
    assert contents(cache) == set()
    assert not (cache / "ccache").exists()


def test_use_keeps_an_entry_and_a_build_goes_with_its_project(cache, tmp_path):
    used, unused = install("used"), install("unused")
    age(cache)
    install("used")
    with store.open_entry("builds/gone", "", SILENT, project=tmp_path / "gone") as abandoned:
        pass
    with store.open_entry("builds/there", "", SILENT, project=tmp_path):
        pass
    assert [entry.path for entry in hubkernels.prune_cache()] == [unused, abandoned]
    assert used.is_dir()


@pytest.mark.parametrize("name", ["kernels/0123456789abcdef01234567", "local/extension-0a1b2c3d4e"])
def test_what_a_running_process_has_loaded_stays_until_it_ends(cache, name):
    folder = write_files(cache, OURS) / name
    age(cache)
    script = "from hubkernels.toolchain.store import *; keep(Path(sys.argv[1])); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, folder], **pipes) as process:
        process.stdout.readline()
        hubkernels.prune_cache(0)
        assert folder.is_dir()
        process.kill()
    assert hubkernels.prune_cache() == []
    assert [entry.path for entry in hubkernels.prune_cache(0)] == [folder]


def test_a_loaded_extension_stays(cache, tmp_path, monkeypatch):
    def build(folder, *_, **__):
        (folder / "kept_extension.py").touch()

    monkeypatch.setattr("hubkernels.wheel.backend.build_into", build)
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = write_files(tmp_path, {"op.cpp": "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}"}) / "op.cpp"
    module = hubkernels.load_extension(source)
    age(cache)  # The process has run for a month.
    hubkernels.prune_cache()
    assert Path(module.__file__).exists()


def test_the_next_prune_finishes_after_a_kill_between_two_steps(cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "discard", lambda work: None)  # The last step of an install.
        whole = install("cuda-13.0")
    assert [entry.path.name for entry in hubkernels.prune_cache()] == [f".{whole.name}"]
    assert whole.is_dir()


def test_a_prune_that_is_killed_while_removing_leaves_no_half_entry(cache, monkeypatch):
    def killed(folder):
        shutil.move(folder / ".hk", cache.parent / "removed first")
        raise KeyboardInterrupt

    with store.open_entry("kernels/one", "", SILENT) as folder:
        (folder / "build.toml").touch()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", killed)
        hubkernels.prune_cache(0)
    assert not folder.exists()
    hubkernels.prune_cache()
    assert contents(cache) == set()


def test_nothing_goes_during_a_build(cache):
    tool = install()
    with store.open_entry("builds/op", "", SILENT), pytest.raises(ToolchainError, match="is using the cache"):
        hubkernels.prune_cache(0)
    assert tool.is_dir()


def test_caches_that_share_their_toolchains_share_the_locks(cache, tmp_path, monkeypatch):
    lock = store.lock_path(install())
    (tmp_path / "toolchains").symlink_to(cache / "toolchains")
    monkeypatch.setenv("HUBKERNELS_CACHE", str(tmp_path))
    with FileLock(lock), pytest.raises(ToolchainError, match="is using the cache"):
        hubkernels.prune_cache(0)


@pytest.mark.parametrize("shared", ["owner/toolchains", "disk/compilers"])
@pytest.mark.parametrize(("building", "pruning"), [("owner", "one"), ("one", "owner"), ("one", "other")])
def test_no_cache_is_pruned_while_one_that_shares_its_toolchains_builds(
    tmp_path, monkeypatch, shared, building, pruning
):
    (tmp_path / shared).mkdir(parents=True)
    for link in (tmp_path / name / "toolchains" for name in ("owner", "one", "other")):
        if not link.exists():
            link.parent.mkdir()
            link.symlink_to(tmp_path / shared)
    monkeypatch.setenv("HUBKERNELS_CACHE", str(tmp_path / building))
    tool = install()
    with store.open_entry("builds/op", "", SILENT), store.open_entry("builds/second", "", SILENT):
        monkeypatch.setenv("HUBKERNELS_CACHE", str(tmp_path / pruning))
        with pytest.raises(ToolchainError, match="is using the cache"):
            hubkernels.prune_cache(0)
    assert tool.is_dir()
    hubkernels.prune_cache(0)
    assert not tool.is_dir()


def test_no_home_is_named(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "HUBKERNELS_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(ToolchainError, match="Set HOME, or set HUBKERNELS_CACHE"):
        hubkernels.cache_entries()
