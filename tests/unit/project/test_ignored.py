"""Which files may leave the machine, with git itself as the judge."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.projects import write_files
from support.sources import commit, git

from hubkernels.errors import UsageError
from hubkernels.project.ignored import ignored_files

FILES = ["a.py", ".env", "é b.py", "sub/a.py", "sub/.env", "sub/deep/c.h", "data/x", "data/keep"]
PATTERNS = ["*.py", ".env", "/a.py", "data/", "data/*", "!keep", "deep", "!sub/a.py", "*b.py"]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(PATTERNS), max_size=4), st.sets(st.sampled_from(FILES), max_size=2))
def test_what_is_not_ignored_is_what_git_would_add(tmp_path_factory, patterns, forced):
    root = write_files(tmp_path_factory.mktemp("repo"), dict.fromkeys(FILES, ""))
    write_files(root, {".gitignore": "\n".join(patterns)})
    git(root, "init", "-q")
    git(root, "add", "--force", ".gitignore", *forced)
    ignored = ignored_files(root)
    git(root, "add", "-A")
    added = git(root, "ls-files", "-z").split("\0")
    assert [name for name in FILES if root / name not in ignored] == [name for name in FILES if name in added]


def test_submodules_inner_checkouts_and_links_follow_the_same_rule(tmp_path):
    commit(tmp_path / "library", {".gitignore": "key", "a.h": ""})
    root = tmp_path / "repo"
    commit(root, {".gitignore": "secret\nhidden/", "secret": "", "hidden/a.h": ""})
    git(root, "submodule", "add", tmp_path / "library", "third")
    commit(root / "inner", {".gitignore": "key", "key": "", "a.h": ""})
    commit(root / "hidden", {})
    write_files(root, {"third/key": ""})
    (root / "link").symlink_to("secret")
    (root / "empty").mkdir()
    names = ["third/key", "third/a.h", "inner/key", "inner/a.h", "hidden/a.h", "link", "empty"]
    ignored = ignored_files(root)
    assert [name for name in names if root / name in ignored] == [
        "third/key",
        "inner/key",
        "hidden/a.h",
        "link",
    ]


def test_a_project_that_is_ignored_as_a_whole_has_no_git(tmp_path):
    commit(tmp_path, {".gitignore": "scratch/\n.env", "scratch/op/.env": "", "op/.env": "", "op/a": ""})
    assert not ignored_files(tmp_path / "scratch/op").paths
    assert not ignored_files(tmp_path / "scratch/op", tmp_path).paths
    assert ignored_files(tmp_path / "op").paths == {tmp_path / "op/.env"}


def test_a_checkout_that_git_cannot_read_is_not_taken_for_none(tmp_path, monkeypatch):
    commit(tmp_path, {"a": ""})
    (tmp_path / ".git/index").write_text("damaged")
    with pytest.raises(UsageError, match=r"Cannot tell which files .* git fails"):
        ignored_files(tmp_path)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="git is not installed"):
        ignored_files(tmp_path)


def test_a_checkout_in_which_git_hangs_is_an_error(tmp_path, monkeypatch):
    commit(tmp_path, {"a": ""})
    os.mkfifo(tmp_path / ".gitignore")
    monkeypatch.setattr("hubkernels.git.LOCAL_SECONDS", 0.3)
    with pytest.raises(UsageError, match="`git ls-files` did not end within"):
        ignored_files(tmp_path)
