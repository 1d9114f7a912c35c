import zipfile
from dataclasses import replace

import pytest
from support.projects import write_files
from wheel.wheelfile import WheelFile

from hubkernels.errors import ProjectError
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.extension import Target, default_archs
from hubkernels.targets.version import Version
from hubkernels.wheel.packing import pack, restate

TARGET = Target(Version(2, 11), Version(13, 0), Version(3, 12))


def restated(folder, version="1.0", requires="numpy"):
    metadata = f"Name: My.Op\nVersion: {version}\nRequires-Dist: {requires}\n\nVersion: of the readme\n"
    write_files(folder, {"my_op-1.dist-info/METADATA": metadata, "my_op-1.data/scripts/tool": ""})
    return restate(folder, TARGET, "py3-none-linux_x86_64", "torch==2.11.*", TARGET.label)


def test_the_label_joins_a_local_version_and_the_folders_follow(tmp_path):
    stem = restated(tmp_path, "1.0+git.abc").stem
    assert stem == "my_op-1.0+git.abc.cu130torch2.11"
    assert (tmp_path / f"{stem}.data/scripts/tool").exists()
    assert (tmp_path / f"{stem}.dist-info/METADATA").read_text().endswith("\n\nVersion: of the readme\n")


def test_the_record_is_true_and_nothing_is_dated(tmp_path):
    folder = write_files(tmp_path / "files", {"my_op/a, b.py": "x = 1"})
    with WheelFile(pack(folder, restated(folder), tmp_path)) as archive:
        assert archive.testzip() is None  # Reading a member checks it against RECORD.
        assert archive.namelist()[-1].endswith(".dist-info/RECORD")
        kinds = {(member.date_time[0], member.compress_type) for member in archive.infolist()}
    assert kinds == {(1980, zipfile.ZIP_DEFLATED)}


@pytest.mark.parametrize("requires", ["torch==2.11.0+cu130", "Torch>=2.11.1", "torch<2; extra == 'old'"])
def test_a_torch_requirement_that_admits_the_target_is_kept(tmp_path, requires):
    stem = restated(tmp_path, requires=requires).stem
    assert (
        f"torch==2.11.*\nRequires-Dist: {requires}\n" in (tmp_path / f"{stem}.dist-info/METADATA").read_text()
    )


@pytest.mark.parametrize("requires", ["torch<2.5", "torch==2.10.*", "torch>2.12; python_version > '3.11'"])
def test_one_that_does_not_is_refused(tmp_path, requires):
    with pytest.raises(ProjectError, match="pip would refuse"):
        restated(tmp_path, requires=requires)


def test_two_lists_of_gpus_give_two_names(tmp_path):
    def version(*archs):
        folder = write_files(
            tmp_path / "-".join(map(str, archs)), {"a-1.dist-info/METADATA": "Name: a\nVersion: 1\n"}
        )
        return restate(
            folder, replace(TARGET, archs=archs), "py3-none-linux_x86_64", "", TARGET.label
        ).version

    assert version(*map(Architecture.parse, ("8.0", "9.0+PTX"))) == "1+cu130torch2.11.sm80.90ptx"
    assert version(Architecture.parse("9.0a")) == "1+cu130torch2.11.sm90a"
    assert version(*default_archs(TARGET.cuda, "x86_64")) == "1+cu130torch2.11"
