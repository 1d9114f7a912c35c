"""Sources from real git, real archives and an index on loopback."""

import hashlib
import io
import os
import socket
import tarfile
from pathlib import Path

import pytest
from support.projects import write_files
from support.sources import archive, commit, git, served

from hubkernels.errors import HubkernelsError, ProjectError, UsageError
from hubkernels.sources.access import is_on_intranet, is_public
from hubkernels.sources.fetch import Origin, fetch
from hubkernels.sources.index import Index
from hubkernels.sources.requirement import parse_wanted
from hubkernels.targets.version import Version

PYTHON = Version(3, 12)
SCRIPT = "raise SystemExit('a fetch runs no code')\nsetup(ext_modules=[found])"


def fetched(text, name="setup.py", base=Path(), options=()):
    """The origin, and the text of one file."""
    with fetch(parse_wanted(str(text), base), Index(PYTHON, options)) as result:
        return result.origin, (result.source.path / name).read_text()


def test_each_kind_of_revision_gives_its_commit(tmp_path):
    commits = {name: commit(tmp_path, {"setup.py": name}) for name in ("old", "pull", "branch", "new")}
    git(tmp_path, "tag", "-am", "Release", "v1", commits["old"])
    git(tmp_path, "branch", "fix/it", commits["branch"])
    git(tmp_path, "update-ref", "refs/pull/1/head", commits["pull"])
    revisions = {"": "new", "@v1": "old", "@fix/it": "branch", "@refs/pull/1/head": "pull"}
    for revision, name in {**revisions, f"@{commits['old'][:9]}": "old"}.items():
        url = f"git+file://{tmp_path}{revision}"
        assert fetched(url) == (Origin(url, commits[name]), name)
    for revision in ("absent", "--help"):
        with pytest.raises(ProjectError, match=f"has no revision {revision}"):
            fetched(f"git+file://{tmp_path}@{revision}")


def test_a_subdirectory_comes_with_the_submodules_at_their_own_commits(tmp_path, monkeypatch):
    commit(tmp_path / "library", {"a.h": "pinned"})
    commit(tmp_path / "repo", {"bindings/torch/setup.py": SCRIPT})
    git(tmp_path / "repo", "submodule", "add", f"file://{tmp_path}/library", "third/library")
    commit(tmp_path / "repo", {})
    commit(tmp_path / "library", {"a.h": "later"})
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "library/.git"))  # As in a hook.
    url = f"git+file://{tmp_path}/repo"

    assert fetched(f"{url}#subdirectory=bindings/torch", "../../third/library/a.h")[1] == "pinned"
    with pytest.raises(UsageError, match=r"End its URL with .* #subdirectory=bindings/torch"):
        fetched(url)
    with pytest.raises(UsageError, match=r"has no folder \.\./\.\."):
        fetched(f"{url}#subdirectory=../..")


@pytest.mark.parametrize("end", ["repo.git", "a.tar.gz?token=SECRET"])
def test_a_failure_shows_no_token(tmp_path, end):
    with served(tmp_path) as url, pytest.raises(HubkernelsError, match="Cannot") as caught:
        fetched(("git+" if "git" in end else "") + url.replace("://", "://me:SECRET@") + f"/{end}")
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("name", ["op-1.0.tar.gz", "main.zip"])
def test_an_archive_is_known_by_its_hash_on_disk_and_at_a_url(tmp_path, name):
    file = archive(write_files(tmp_path / "op", {"setup.py": SCRIPT}), tmp_path / name)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert fetched(file) == (Origin(name, digest), SCRIPT)
    with served(tmp_path) as url:
        pinned = f"{url}/{name}#sha256={digest}"
        assert fetched(pinned) == (Origin(pinned, digest), SCRIPT)
        with pytest.raises(ProjectError, match="not the hash that is given"):
            fetched(f"{url}/{name}#sha256={'0' * 64}")


def test_each_package_of_an_archive_has_its_own_origin(tmp_path):
    """The cache knows a fetched source by its origin, so an equal one would get the other's kernel."""
    file = archive(write_files(tmp_path / "op", {"a/setup.py": "", "b/setup.py": ""}), tmp_path / "op.tar.gz")
    with served(tmp_path) as url:
        for place in (file.as_uri(), f"{url}/op.tar.gz"):
            first, second = (fetched(f"{place}#subdirectory={name}")[0] for name in "ab")
            assert first.source.endswith("op.tar.gz#subdirectory=a") and first != second


def test_what_is_no_sound_archive_is_refused(tmp_path):
    with tarfile.open(tmp_path / "outside.tar.gz", "w:gz") as file:
        file.addfile(tarfile.TarInfo("../setup.py"), io.BytesIO())
    (tmp_path / "page.tar.gz").write_text("<html>")
    whole = archive(write_files(tmp_path / "op", {"setup.py": os.urandom(9999).hex()}), tmp_path / "a.tar.gz")
    (tmp_path / "cut.tar.gz").write_bytes(whole.read_bytes()[:5000])
    for name in ("outside", "page", "cut"):
        with pytest.raises(ProjectError, match="cannot be unpacked"):
            fetched(tmp_path / f"{name}.tar.gz")


def test_a_folders_origin_holds_no_path_of_this_machine(tmp_path):
    root = write_files(tmp_path / "op", {"setup.py": SCRIPT})
    before, _ = fetched("./op", base=tmp_path)
    assert (before.source, fetched(root)[0]) == ("./op", Origin("op", before.commit))
    assert fetched(write_files(root, {"a.cu": ""}))[0].commit != before.commit


def test_a_name_gives_the_sdist_that_pip_would_take(tmp_path, monkeypatch):
    links = {
        "my_op-1.0.tar.gz": "",
        "my_op-1.0-cp312-cp312-manylinux_2_28_x86_64.whl": "",
        "my_op-2.0.tar.gz": "",
        "my_op-2.0-cp312-cp312-win_amd64.whl": "",
        "my_op-3.0.tar.gz": 'data-yanked=""',
        "my_op-4.0.tar.gz": 'data-requires-python="&gt;=3.13"',
        "my_op-5.0rc1.tar.gz": "",
        "my_op-0.5-py3-none-any.whl": "",
    }
    for name in links:
        if name.endswith(".gz"):
            archive(write_files(tmp_path / "op", {"setup.py": name}), tmp_path / name)
    page = "".join(f'<a href="../../{name}" {more}>{name}</a>' for name, more in links.items())
    write_files(tmp_path, {"simple/my-op/index.html": page})
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
        monkeypatch.delenv(name, raising=False)

    with served(tmp_path) as url:
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/empty")
        options = (f"--extra-index-url={url}/simple",)
        assert fetched("My.Op", options=options)[1] == "my_op-2.0.tar.gz"
        assert fetched("my-op==3.0", options=options)[1] == "my_op-3.0.tar.gz"
        assert fetched("my-op<2", options=("--no-index", f"--find-links={tmp_path}"))[1] == "my_op-1.0.tar.gz"
        assert Index(PYTHON, options).gives_wheel(parse_wanted("my-op<2", tmp_path))
        assert not Index(PYTHON, options).gives_wheel(parse_wanted("my-op", tmp_path))
        with pytest.raises(ProjectError, match=r"only wheels of my-op 0\.5"):
            fetched("my-op<1", options=options)
        with pytest.raises(ProjectError, match="no file or folder, and the index has no such release"):
            fetched("my-op")


def test_the_origin_of_a_repository_names_no_folder_of_its_url(tmp_path):
    commit(tmp_path / "op", {"setup.py": ""})
    git(tmp_path, "clone", "-q", "--bare", "op", "plainword/op.git")
    git(tmp_path / "plainword/op.git", "branch", "fix/it")
    git(tmp_path / "plainword/op.git", "update-server-info")
    with served(tmp_path) as url:
        assert fetched(f"git+{url}/plainword/op.git@fix/it")[0].source == f"git+{url}/.../op.git@fix/it"


def test_each_call_asks_anew_whether_a_source_is_public(tmp_path):
    write_files(tmp_path, {"op.zip": ""})
    with served(tmp_path) as url:
        assert is_public(f"{url}/op.zip")
        (tmp_path / "op.zip").unlink()
        assert not is_public(f"{url}/op.zip")


@pytest.mark.parametrize(
    ("address", "expected"),
    [("10.1.2.3", True), ("192.168.0.9", True), ("fd00::1", True), ("172.32.0.1", False), ("::1", False)],
)
def test_a_server_is_judged_by_the_address_of_its_name(monkeypatch, address, expected):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (address, 0))])
    assert is_on_intranet("https://git.example/op.git") == expected


def test_an_index_chooses_once_for_a_line(tmp_path, monkeypatch):
    write_files(tmp_path, {"my_op-1-py3-none-any.whl": ""})
    index, wanted = Index(PYTHON, ["--no-index", f"--find-links={tmp_path}"]), parse_wanted("my-op", tmp_path)
    assert index.gives_wheel(wanted)
    monkeypatch.setattr(index, "_matching", lambda *_: pytest.fail("it chose again"))
    assert index.download_wheel(wanted, tmp_path).name == "my_op-1-py3-none-any.whl"


def test_a_clone_that_hangs_ends_with_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr("hubkernels.git.TRANSFER_SECONDS", 0.3)
    monkeypatch.setenv("GIT_SSH_COMMAND", "sleep 5 #")  # It stands in for ssh, and connects to nothing.
    with pytest.raises(UsageError, match="`git clone` did not end within"):
        fetched("git+ssh://git@localhost/op.git")
