from support.projects import write_files

from hubkernels.wheel.source import open_source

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
