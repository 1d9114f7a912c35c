"""Model repos, as far as wheels need them."""

import os
import subprocess
import sys
from urllib.request import urlopen

import pytest
from support.hub import Cut, Status, hub_in_process, hub_in_thread

import hubkernels
from hubkernels import retrying
from hubkernels.errors import HubError, UsageError
from hubkernels.hub.wheels import open_wheel_repo

REPO = "org/name"
WHEEL = "op/op-1.0+cu130-py3-none-any.whl"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with hub_in_thread(tmp_path / "hub") as hub:
        monkeypatch.setenv("HF_TOKEN", hub.token)
        monkeypatch.setattr(retrying, "PAUSES", (0.01, 0.01))
        yield hub


@pytest.fixture
def wheel(tmp_path):
    file = tmp_path / WHEEL.rpartition("/")[2]
    file.write_bytes(os.urandom(1000) * 6000)  # Large enough to travel apart from its commit.
    return file


def upload(hub, wheel):
    with open_wheel_repo(REPO, hub.url) as repo:
        repo.prepare()
        return repo.upload({WHEEL: wheel})[WHEEL]


@pytest.mark.parametrize("without_xet", ["0", "1"])
def test_a_model_and_a_kernel_of_one_name_do_not_mix(hub, wheel, without_xet):
    hub.upload(REPO, {"kernel.txt": b"kernel"}, branch="main")
    script = f"""if True:
        import huggingface_hub as hf, pathlib
        hf.create_repo({REPO!r})
        hf.upload_file(path_or_fileobj={str(wheel)!r}, path_in_repo={WHEEL!r}, repo_id={REPO!r})
        assert pathlib.Path(hf.hf_hub_download({REPO!r}, {WHEEL!r})).stat().st_size == 6_000_000
    """
    environment = hub.environment(HF_HUB_DISABLE_XET=without_xet)
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)

    assert hub.api.list_repo_files(REPO) == [WHEEL]
    assert hub.api.list_repo_files(REPO, repo_type="kernel") == ["kernel.txt"]
    with pytest.raises(OSError, match="401"):
        urlopen(f"{hub.url}/api/kernels/model:{REPO}")
    hub.api.delete_repo(REPO)
    assert not hub.api.repo_exists(REPO)
    assert hub.api.file_exists(REPO, "kernel.txt", repo_type="kernel")


def test_a_url_keeps_its_content_and_an_equal_wheel_makes_no_commit(hub, wheel):
    content, first = wheel.read_bytes(), upload(hub, wheel)
    assert upload(hub, wheel) == first
    assert len(hub.api.list_repo_commits(REPO)) == 2
    wheel.write_bytes(b"another")
    assert urlopen(upload(hub, wheel)).read() == b"another"
    assert urlopen(first).read() == content


@pytest.mark.parametrize("fault", [Cut("done"), Status(412), Status(503)])
def test_a_commit_that_fails_once_lands_once(hub, wheel, fault):
    hub.inject(fault, match="POST .*/commit/", times=1)
    assert urlopen(upload(hub, wheel)).read() == wheel.read_bytes()
    assert len(hub.api.list_repo_commits(REPO)) == 2


def test_a_wheel_that_the_directory_has_lost_is_sent_again(hub, wheel):
    url = upload(hub, wheel)
    (hub.directory / "blobs" / url.partition("#sha256=")[2]).unlink()
    upload(hub, wheel)
    assert urlopen(url).read() == wheel.read_bytes()


def test_what_pip_could_not_download_is_refused(hub, wheel):
    hub.api.create_repo(REPO, private=True)
    with pytest.raises(HubError, match="private"):
        upload(hub, wheel)
    with pytest.raises(UsageError, match="hubkernels serve"), open_wheel_repo(REPO, hub.directory):
        pass


def test_a_token_that_may_not_write_is_found_before_the_upload(tmp_path, monkeypatch):
    with hub_in_process(tmp_path / "hub") as hub:
        reader = hubkernels.create_token(hub.directory, "reader", read_only=True)
        for exists in (False, True):
            if exists:
                hub.api.create_repo(REPO)
            for token in ("wrong", reader):
                monkeypatch.setenv("HF_TOKEN", token)
                with (
                    pytest.raises(HubError, match="HF_TOKEN") as caught,
                    open_wheel_repo(REPO, hub.url) as repo,
                ):
                    repo.prepare()
                assert "--pr" not in str(caught.value)
