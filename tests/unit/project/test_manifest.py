import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.projects import write_files, write_project

from hubkernels.builder import source_hash
from hubkernels.errors import ProjectError, UsageError
from hubkernels.project.manifest import Manifest
from hubkernels.project.project import load_project
from hubkernels.project.settings import Settings, parse_size
from hubkernels.project.sources import SourceTree, source_files
from hubkernels.project.toml_file import validate


@pytest.fixture
def project(tmp_path):
    return write_project(tmp_path / "project")


def edit(project, old, new):
    text = (project / "build.toml").read_text()
    assert old in text
    (project / "build.toml").write_text(text.replace(old, new, 1))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("license", "licence", 'general.licence is not a known key. Did you mean "license"?'),
        ("stable-abi", "stable_abi", 'torch.stable_abi is not a known key. Did you mean "stable-abi"?'),
        ("[torch]", "[torhc]", 'torhc is not a known key. Did you mean "torch"?'),
        ("version = 1", 'version = "1"', 'general.version must be a whole number, not "1". Write 1.'),
        ("version = 1", "version = true", "general.version must be a whole number, not true."),
        ("version = 1", "version = -1", "general.version: must be greater than or equal to 0"),
        ("version = 1", "edition = 5", "general.version is missing. Add it under [general]."),
        ('["cpu"]', '"cpu"', 'general.backends must be a list in square brackets, not "cpu". Write ["cpu"].'),
        ('["cpu"]', '["CPU"]', 'general.backends cannot be "CPU". Did you mean "cpu"?'),
        ('"2.10"', "2.10", 'torch.stable-abi: must be a version in quotes, such as "2.10"'),
        ('"tiny-op"', '"Tiny_Op"', 'Try "tiny-op"'),
        ('"tiny-op"', '"other"', "torch-ext/other/__init__.py is missing"),
        ('["torch"]', '["cutlass_4_1"]', "kernel.main.depends cannot be"),
        ("depends", 'cuda-flags = ["-G"]\ndepends', 'cuda-flags needs backend = "cuda"'),
        ("depends", 'cxx-flags = ["-O2\\nrule x"]\ndepends', "holds a control character"),
        ("answer.cpp", "anwser.cpp", 'is not a file.\nDid you mean "csrc/answer.cpp"?'),
        ("csrc/answer.cpp", "csrc\\answer.cpp", 'Did you mean "csrc/answer.cpp"?'),
        ("answer.cpp", "*.cpp", "takes no patterns"),
        ("csrc/answer.cpp", "../answer.cpp", 'kernel.main.src names "../answer.cpp", which is outside'),
        ("csrc/answer.cpp", "/etc/hostname", "outside the project"),
        ("depends", 'include = [".."]\ndepends', "kernel.main.include"),
        (
            "license",
            'source = "https://me:secret@example.com/a"\nlicense',
            "take the user name and token out",
        ),
        ("[torch]", "[torch-noarch]\n[torch]", "exactly one of the tables"),
        ('"MIT"', "“MIT”", "is not valid TOML: Invalid value (at line 4"),
        ("version = 1", "version\xa0= 1", "It has a NO-BREAK SPACE there."),
        (
            "version = 1",
            'version = 1\nedition = "5"',
            'edition cannot be "5". Write 3, 4, 5 or 6, without quotes.',
        ),
        ("[torch]", "#" * 2**20, "larger than 1 MiB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named_with_its_remedy(project, old, new, expected):
    edit(project, old, new)
    with pytest.raises(ProjectError) as caught:
        load_project(project)
    assert expected in str(caught.value)
    assert "build.toml" in str(caught.value)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "name", ["csrc/answer.cpp", "csrc", "build.toml", "torch-ext/tiny_op", "torch-ext/tiny_op/__init__.py"]
)
def test_a_link_out_of_the_project_is_refused(project, tmp_path, name):
    (project / name).rename(tmp_path / "outside")
    (project / name).symlink_to(tmp_path / "outside")
    with pytest.raises(ProjectError, match="outside the project"):
        source_files(load_project(project))


def test_links_within_the_project_and_to_it_are_followed(project, tmp_path):
    before = source_files(load_project(project))
    (project / "torch-ext/tiny_op").rename(project / "python")
    (project / "torch-ext/tiny_op").symlink_to("../python")
    (tmp_path / "link").symlink_to(project)
    assert source_files(load_project(tmp_path / "link")) == before


def test_a_pipe_in_the_package_is_refused_and_not_waited_for(project):
    os.mkfifo(project / "torch-ext/tiny_op/pipe.py")
    with pytest.raises(ProjectError, match="not a regular file"):
        source_files(load_project(project))


@pytest.mark.parametrize("name", [".", "csrc", "torch-ext/tiny_op", "torch-ext/tiny_op/inner"])
def test_an_unreadable_folder_is_named(name):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users.
        project = write_files(write_project(Path(folder)), {"torch-ext/tiny_op/inner/__init__.py": ""})
        project.chmod(0o755)
        source_hash(project)  # Imports all that it needs while it still may.
        (project / name).chmod(0)
        user = os.geteuid()
        os.seteuid(user or 65534)  # root can read anything.
        try:
            with pytest.raises(ProjectError, match=f"Cannot read {project / name}.*Permission denied"):
                source_hash(project)
        finally:
            os.seteuid(user)
            (project / name).chmod(0o755)


def test_the_fingerprint_of_a_source_is_the_one_that_the_first_release_recorded(project):
    assert source_hash(project) == "3fb173245534983cbdec94fd9a7cb87cc74e746d1dca2d7889600676b6bf8397"


def test_a_manifest_saved_on_windows_is_the_same_source(project):
    clean = SourceTree(load_project(project)).fingerprint
    text = (project / "build.toml").read_text()
    (project / "build.toml").write_bytes(text.replace("\n", " \r\n").encode("utf-8-sig"))
    assert SourceTree(load_project(project)).fingerprint == clean
    (project / "build.toml").write_text(text, encoding="utf-16")
    with pytest.raises(ProjectError, match="Save it as UTF-8"):
        load_project(project)


def test_edition_3_needs_no_version_license_or_framework(tmp_path):
    files = {"build.toml": '[general]\nname = "old"\nbackends = ["cuda"]', "torch-ext/old/__init__.py": ""}
    general = load_project(write_files(tmp_path, files)).manifest.general
    assert (general.version, general.license) == (1, "unknown")


def test_flags_override_the_settings(project):
    write_files(project, {"pyproject.toml": '[tool.hubkernels]\ntorch = ["2.10"]\nmemory = "8G"\njobs = 3'})
    settings = load_project(project).override(torch=["2.11, 2.12"], jobs=None, archs=[]).settings
    assert (settings.torch, settings.memory, settings.jobs) == (((2, 11), (2, 12)), 8 << 30, 3)


def test_a_version_as_a_number_is_refused_since_it_would_lose_its_zero(project):
    write_files(project, {"pyproject.toml": "[tool.hubkernels]\ntorch = [2.10]"})
    with pytest.raises(ProjectError, match=r"tool\.hubkernels\.torch: must be text in quotes"):
        load_project(project)


@pytest.mark.parametrize(
    "flags", [{"archs": ["sm_90"]}, {"memory": "8"}, {"machines": ["arm64"]}, {"torch": [2.1]}, {"jobs": 0}]
)
def test_a_bad_flag_is_named(flags):
    with pytest.raises(UsageError, match=next(iter(flags))):
        Settings().override(**flags)


@given(st.integers(1, 10**6), st.sampled_from("KMGT"), st.sampled_from(["", "B", "iB", "b"]))
def test_sizes(count, unit, ending):
    assert (
        parse_size(f" {count} {unit}{ending}")
        == count * {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}[unit]
    )


KEYS = st.sampled_from(
    ["general", "torch", "kernel", "name", "cuda", "src", "backend", "stable-abi", "edition"]
)
VALUES = st.recursive(
    st.one_of(st.integers(), st.floats(), st.booleans(), st.text(max_size=8), st.dates()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.dictionaries(KEYS, VALUES))
def test_any_wrong_document_gives_our_error(document):
    with pytest.raises(ProjectError, match=r"^build\.toml: "):
        validate(Manifest, document, "build.toml")
