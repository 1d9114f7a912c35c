"""What cannot become a Hub kernel is refused early, with the way out."""

import pytest
from support.extensions import module, write_package
from support.projects import Recorder, run_cli, write_files, write_project
from support.sources import commit

import hubkernels
from hubkernels.errors import ProjectError, UsageError
from hubkernels.porting.suitability import notices_of
from hubkernels.sources.package import PackageFolder


@pytest.mark.slow
def test_a_package_for_one_python_is_sent_to_wheel(tmp_path):
    root = write_package(tmp_path / "package", {"native.cpp": module("native", "PyTuple_GET_SIZE(self)")})
    said = r"(?s)needs one Python, since the bridge lacks native\.cpp:6.*`hubkernels wheel \S+` serves it"
    with pytest.raises(ProjectError, match=said):
        hubkernels.build(root)


def test_fetched_code_without_a_licence_is_not_built_for_a_release(tmp_path):
    commit(write_package(tmp_path / "upstream"), {})
    options = {"repo": "me/tiny", "hub": tmp_path / "hub", "progress": (progress := Recorder())}
    with pytest.raises(UsageError, match=r"(?s)has no licence.*--license"):
        hubkernels.publish(f"git+file://{tmp_path}/upstream", **options)
    assert not [note for note in progress.notes if note.startswith("Building")]


@pytest.mark.parametrize(
    ("write", "options", "said"),
    [
        (write_project, {"module": "_C"}, "`--module` is for packages"),
        (write_project, {"version": 0}, "`--version` is for packages"),
        (write_package, {"abi": "aten"}, "only as one binary"),
        (write_package, {"shard": "1/2"}, "`shard` is for kernel projects"),
        (write_package, {"system_libs": "libEGL.so.1"}, r"wheel \S+ --system-lib libEGL.so.1` serves it"),
        (write_package, {"cases": "absent"}, "absent has no cases"),
    ],
)
def test_an_option_for_the_other_kind_of_source_is_refused(tmp_path, write, options, said):
    with pytest.raises(UsageError, match=said):
        hubkernels.build(write(tmp_path / "source"), **options)


def test_a_mistyped_folder_is_not_looked_for_on_the_index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ProjectError, match=r"There is no build\.toml"):
        hubkernels.publish("my-op", repo="me/op", hub=tmp_path / "hub")


def test_variants_of_a_lone_file_need_no_build(tmp_path):
    write_files(tmp_path, {"op.cu": "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}"})
    done = run_cli("variants", tmp_path / "op.cu", "--only", "*-cu130-*")
    assert done.stdout.split("\n")[1].split()[:3] == ["torch-stable-abi210-cu130-x86_64-linux", "12.8", "7.5"]


def test_a_build_for_this_machine_cannot_be_published(tmp_path):
    root = write_package(tmp_path / "package")
    commit(root, {".gitignore": "local.py"})
    write_files(root, {"tiny/local.py": "TOKEN = 1"})
    project = hubkernels.build(root).variants[0].path.parent.parent
    options = {"repo": "me/tiny", "hub": tmp_path / "hub", "build": False}
    with pytest.raises(UsageError, match="Name the package itself"):
        hubkernels.publish(project, **options)
    with pytest.raises(UsageError, match="`--no-build` is for a kernel project"):
        hubkernels.publish(root, **options)


def test_a_link_that_leaves_the_cases_or_a_lone_files_folder_is_refused(tmp_path):
    outside = write_files(tmp_path / "outside", {"key.py": "KEY = 1", "key.h": "#define KEY 1"})
    source = '#include "key.h"\nPYBIND11_MODULE(op, m) {}'
    root = write_files(tmp_path / "own", {"op.cpp": source, "cases/a.py": ""})
    (root / "cases/key.py").symlink_to(outside / "key.py")
    (root / "key.h").symlink_to(outside / "key.h")
    with pytest.raises(ProjectError, match=r"key\.py links to a place outside"):
        hubkernels.build(root / "op.cpp", cases=root / "cases")
    with pytest.raises(ProjectError, match=r"key\.h links to a place outside"):
        hubkernels.publish(root / "op.cpp", repo="me/op", hub=tmp_path / "hub")
    with pytest.raises(UsageError, match="has only the module op"):
        hubkernels.build(root / "op.cpp", module="other")


def test_any_setup_py_is_a_package_and_one_further_down_is_pointed_out(tmp_path):
    write_files(tmp_path / "plain", {"setup.py": "from helpers import main; main()"})
    assert hubkernels.variants(tmp_path / "plain").targets
    write_package(tmp_path / "outer" / "ext")
    with pytest.raises(UsageError, match=r"the folder that has the package: \S+/outer/ext"):
        hubkernels.variants(tmp_path / "outer")


def test_fetched_code_brings_every_notice_of_its_checkout(tmp_path):
    names = ["LICENSE", "NOTICE", "ext/LICENSE", "third/lib/COPYING"]
    write_files(tmp_path, {name: name for name in names})
    assert notices_of(PackageFolder(tmp_path / "ext", top=tmp_path)) == {
        "LICENSE": b"ext/LICENSE",
        "NOTICE": b"NOTICE",
        "LICENSES/LICENSE": b"LICENSE",
        "LICENSES/third/lib/COPYING": b"third/lib/COPYING",
    }
