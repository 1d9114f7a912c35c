import pytest
from support.projects import write_files
from support.sources import commit, git

from hubkernels.errors import ProjectError, UsageError
from hubkernels.sources.package import open_source

BINDING = "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}\n"


def test_what_earlier_builds_left_is_no_part_of_a_package(tmp_path):
    kept = ["build/generate.py", "pkg/vendor.so", "setup.py"]
    left = [
        "build/temp.linux/a.o",
        "build/lib.linux/pkg/_C.so",
        "pkg/_C.abi3.so",
        "env/pyvenv.cfg",
        "dist/a.whl",
    ]
    assert open_source(write_files(tmp_path, dict.fromkeys(kept + left, ""))).files == kept


def test_a_copy_reaches_the_rest_of_its_checkout(tmp_path):
    root = write_files(tmp_path / "repo", {".git/HEAD": "", "csrc/a.h": "a", "bindings/torch/setup.py": ""})
    copy = open_source(root / "bindings" / "torch").stage(tmp_path / "copy")
    assert not (copy / "setup.py").samefile(root / "bindings/torch/setup.py")
    assert (copy / "../../csrc/a.h").read_text() == "a"


def test_a_lone_files_fingerprint_follows_its_own_headers_and_nothing_else(tmp_path):
    files = {
        "op.cu": f'#include "inc/a.h"\n{BINDING}',
        "inc/a.h": '#include "../b.h"',
        "b.h": '#include "op.cu"',
    }
    file = write_files(tmp_path, files) / "op.cu"
    before = open_source(file).fingerprint
    write_files(tmp_path, {"output.log": "written by the app"})
    assert open_source(file).fingerprint == before
    write_files(tmp_path, {"b.h": "changed"})
    assert open_source(file).fingerprint != before


def test_any_file_name_gives_a_module_name(tmp_path):
    names = {"3d conv.cu": "_3d_conv", "lambda.cu": "_lambda", "é.x.cu": "__x"}
    write_files(tmp_path, dict.fromkeys(names, BINDING))
    assert {name: open_source(tmp_path / name).module for name in names} == names


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("setup.py", "setup(ext_modules=get_extensions())", True),
        ("setup.py", "more = {'ext_modules': found}", True),
        ("pyproject.toml", 'build-backend = "scikit_build_core.build"', True),
        ("pyproject.toml", "[[tool.setuptools.ext-modules]]\nname = 'a'", True),
        ("setup.py", "setup(ext_modules=[], package_data={'': ['*.cu']})  # No CUDAExtension()", False),
        ("pyproject.toml", 'build-backend = "hatchling.build"', False),
    ],
)
def test_only_a_build_that_compiles_needs_a_compiler(tmp_path, name, text, expected):
    assert open_source(write_files(tmp_path, {name: text, "a.cu": ""})).needs_compiler == expected


def test_a_folder_above_the_package_points_to_it(tmp_path):
    files = {"bindings/torch/setup.py": "CUDAExtension()", "docs/pyproject.toml": ""}
    with pytest.raises(UsageError, match=r"the folder that has the package: \S+/bindings/torch$"):
        open_source(write_files(tmp_path, files))


def test_the_fingerprint_follows_sources_that_the_package_takes_from_its_checkout(tmp_path):
    root = write_files(
        tmp_path, {".git/HEAD": "", "up/setup.py": "'../a.cu'", "own/setup.py": "", "a.cu": ""}
    )

    def changed_by(files):
        before = {name: open_source(root / name).fingerprint for name in ("own", "up")}
        write_files(root, files)
        return [name for name in before if open_source(root / name).fingerprint != before[name]]

    assert changed_by({"requirements.txt": "torch"}) == []
    assert changed_by({"a.cu": "changed"}) == ["up"]


@pytest.mark.parametrize(
    ("texts", "said"),
    [(("", ""), "have no PYBIND11_MODULE"), ((BINDING, BINDING), "each have a PYBIND11_MODULE")],
)
def test_files_that_make_no_single_module_are_refused(tmp_path, texts, said):
    write_files(tmp_path, {"a.cu": texts[0], "b.cpp": texts[1]})
    with pytest.raises(ProjectError, match=said):
        open_source([tmp_path / "a.cu", tmp_path / "b.cpp"])


def test_a_cmake_package_that_looks_for_torch_gets_a_toolkit(tmp_path):
    assert not open_source(write_files(tmp_path, {"pyproject.toml": "", "CMakeLists.txt": ""})).may_use_cuda
    assert open_source(write_files(tmp_path, {"CMakeLists.txt": "find_package(Torch REQUIRED)"})).may_use_cuda


def test_the_fingerprint_follows_the_tag_that_gives_the_version(tmp_path):
    commit(tmp_path, {"op/pyproject.toml": "[tool.setuptools_scm]"})
    before = open_source(tmp_path / "op").wheel_fingerprint
    git(tmp_path, "tag", "v2")
    tagged = open_source(tmp_path / "op").wheel_fingerprint
    commit(tmp_path, {"app.py": ""})
    assert before != tagged == open_source(tmp_path / "op").wheel_fingerprint
