"""Which torch a Space gets, and which pins `space` writes. None of these needs a build or pip."""

import pytest
from support.hub import hub_in_thread
from support.spaces import write_space

import hubkernels
from hubkernels.errors import ProjectError, UsageError

pytestmark = pytest.mark.usefixtures("empty_index")
TORCH_INDEX = "--extra-index-url file:///absent/whl"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with hub_in_thread(tmp_path_factory.mktemp("hub")) as hub:
        yield hub


@pytest.mark.parametrize(
    ("hardware", "lines", "runtime", "complaint"),
    [
        ("zerogpu", "", "torch 2.13 (not pinned), CUDA 13.0", None),
        ("zerogpu", "torch==2.9.1", "torch 2.9, CUDA 12.8", None),
        ("zerogpu", "torch>=2,<2.11", "torch 2.10 (not pinned), CUDA 12.8", None),
        ("zerogpu", "torch==2.4.0; os_name == 'nt'", "torch 2.13 (not pinned), CUDA 13.0", None),
        ("zerogpu", "torch==2.9.0", "torch 2.9 (not pinned), CUDA 12.8", "error [pin] requirements.txt:1"),
        ("zerogpu", "torch==2.14.1", "torch 2.14, CUDA 13.0", "warning [pin] requirements.txt:1"),
        ("zerogpu", "torch==2.11.*", "torch 2.11, CUDA 13.0", "warning [pin] requirements.txt:1"),
        ("zerogpu", "torchvision==0.23.0", "torch 2.8 (not pinned), CUDA 12.8", "none pins it"),
        ("zerogpu", "torch==2.10.0\ntorchvision==0.23.0", "torch 2.10, CUDA 12.8", "needs torchvision 0.25"),
        ("zerogpu", "torch==2.10.0\ntorchaudio", "torch 2.10, CUDA 12.8", "needs torchaudio 2.10"),
        ("zerogpu", f"{TORCH_INDEX}/cu126\ntorch==2.8.0", "torch 2.8, CUDA 12.6", "zerogpu has 12.8, 13.0"),
        ("t4", f"{TORCH_INDEX}/cu118\ntorch==2.11.0", "torch 2.11, CUDA 13.0", None),
        ("t4", "torch==2.1.0+cu118\ntorchvision==0.16.0", "torch 2.1, CUDA 11.8", None),
        ("t4", f"{TORCH_INDEX}/cpu\ntorch==2.11.0", "torch 2.11, no CUDA", "uses no GPU"),
    ],
)
def test_the_runtime_comes_from_the_spaces_own_lines(tmp_path, hardware, lines, runtime, complaint):
    report = hubkernels.check(write_space(tmp_path, lines), hardware=hardware)
    assert report.runtime == f"{hardware}: Python 3.10, {runtime}"
    assert [complaint in str(each) for each in report.findings] == ([True] if complaint else [])


@pytest.mark.parametrize(
    ("before", "options", "after"),
    [
        ("torch>=2\ntorchvision\n", {}, "torch>=2\ntorchvision\n"),
        ("torch==2.9.0  # Ours.\n", {}, "torch==2.9.1  # Ours.\n"),
        ("torch==2.11.*\n", {}, "torch==2.11.0\n"),
        ("torch==2.1.2\ntorchvision==0.16.2\n", {}, "torch==2.10.0\ntorchvision==0.25.*\n"),
        ("torchvision==0.24.1", {}, "torchvision==0.24.1\ntorch==2.9.1\n"),
        ("torch==2.8.0\n", {"torch": "2.10"}, "torch==2.10.0\n"),
    ],
)
def test_only_the_pins_that_are_needed_are_written(tmp_path, hub, before, options, after):
    write_space(tmp_path, before)
    result = hubkernels.prepare_space(tmp_path, repo="org/wheels", hub=hub.url, hardware="zerogpu", **options)
    assert (tmp_path / "requirements.txt").read_text() == after
    assert result.remaining == []
    assert not hub.api.repo_exists("org/wheels")


@pytest.mark.parametrize(
    ("lines", "options", "error", "words"),
    [
        ("", {"hardware": None}, UsageError, "--for zerogpu"),
        ("", {"torch": "2.14"}, UsageError, "does not accept torch 2.14"),
        ("", {"python": "3.12"}, UsageError, "python_version"),
        ("", {"skip": "nothing"}, UsageError, "names no package"),
        ("flash-attn --no-build-isolation", {}, ProjectError, "requirements.txt:1: pip refuses"),
        ("./missing", {}, ProjectError, "requirements.txt:1: ./missing does not exist"),
        ("torch==2.4.0 --hash=sha256:aa", {}, ProjectError, "wants its hashes"),
    ],
)
def test_what_cannot_be_done_is_refused_and_changes_nothing(tmp_path, hub, lines, options, error, words):
    write_space(tmp_path, lines)
    with pytest.raises(error, match=words):
        hubkernels.prepare_space(
            tmp_path, repo="org/wheels", hub=hub.url, **{"hardware": "zerogpu", **options}
        )
    assert (tmp_path / "requirements.txt").read_text() == lines
