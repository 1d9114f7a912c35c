"""One wheel for every torch, CUDA and Python, and the truth where a package rules that out."""

import subprocess
import zipfile
from pathlib import Path

import pytest
from support.extensions import module, pip_install, python, read_metadata, write_package
from support.projects import Recorder, run_cli, write_files

import hubkernels
from hubkernels.errors import CompileError, UsageError
from hubkernels.paths import cache_dir
from hubkernels.progress import SILENT
from hubkernels.targets.machine import this_machine
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.version import Version
from hubkernels.toolchain.importable_torch import linked_torch
from hubkernels.toolchain.python import interpreter
from hubkernels.wheel import environment

pytestmark = pytest.mark.slow

HERE = this_machine()
OWN = f"cp{HERE.python_version.compact}"
EVERY_PYTHON = "cp310-abi3-manylinux_2_28_x86_64.whl"
OLDEST = Version(3, 10)
FULL_API = "PyTuple_GET_SIZE(PyTuple_New(3))"
KERNEL = "__global__ void fill(int* x) { *x = 1; }\n"
USES_TORCH = 'extern "C" int aoti_torch_dtype_float32();'
needs_cuda_13 = pytest.mark.skipif(HERE.cuda and HERE.cuda.major != 13, reason="expects the usual torch")


def write_gpu_package(root, kernel=KERNEL, init="", libraries=()):
    """Torch's builder would cost an import of torch."""
    prelude = "import os, sys\nif 'bdist_wheel' in sys.argv: os.system('nvcc -c -Xcompiler -fPIC kernel.cu')"
    extension = f"extra_objects=['kernel.o'], libraries={['cudart', *libraries]}"
    write_package(root, extension=extension, prelude=prelude)
    return write_files(root, {"kernel.cu": kernel, "tiny/__init__.py": init})


def under(version, code, site):
    command = [interpreter(version).executable, "-c", code]
    return subprocess.check_output(command, env={"PYTHONPATH": str(site)}, text=True).strip()


def test_with_no_option_one_file_serves_every_python(tmp_path):
    done = run_cli("wheel", write_package(tmp_path / "package"), "--out", tmp_path / "dist")

    (wheel,) = (tmp_path / "dist").iterdir()
    assert wheel.name == f"tiny_ext-1.2-{EVERY_PYTHON}"
    assert "\nno torch, every Python\n" in done.stdout
    assert "python_version" not in done.stdout
    site, code = pip_install(wheel, tmp_path / "site"), "import tiny.native; print(tiny.native.answer)"
    assert python(code, site) == under(OLDEST, code, site) == "42"


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"native.cpp": module("native", FULL_API)}, "the bridge lacks native.cpp:6: PyTuple_GET_SIZE"),
        # These macros leave no symbol that an audit could find.
        ({"native.cpp": "#undef Py_LIMITED_API\n" + module("native", FULL_API)}, "switches Python's limited"),
        ({"tiny/find.py": "SUFFIX = config('EXT_SUFFIX')"}, "tiny/find.py spells out the file name"),
    ],
)
def test_code_that_needs_one_python_gets_a_wheel_for_that_one(tmp_path, build, files, reason):
    root = write_files(write_package(tmp_path / "package"), files)
    built = build(root, progress=(progress := Recorder()))
    assert built.path.name == f"tiny_ext-1.2-{OWN}-{OWN}-manylinux_2_28_x86_64.whl"
    assert built.python == str(HERE.python_version)
    assert any(
        f"for Python {HERE.python_version} alone" in note and reason in note for note in progress.notes
    )


def test_an_object_from_elsewhere_may_have_used_the_full_api(tmp_path, build):
    prelude = "import os; os.system('g++ -c other.cc -o made.o && /bin/cp made.o foreign.o')"
    root = write_package(tmp_path / "package", extension="extra_objects=['foreign.o']", prelude=prelude)
    assert build(write_files(root, {"other.cc": ""})).python == str(HERE.python_version)


@pytest.mark.skipif(HERE.python_version == OLDEST, reason="needs two Pythons")
@pytest.mark.exhaustive
def test_each_named_python_gets_a_wheel_and_a_file_without_python_compiles_once(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "downloaded_torch", lambda *_: linked_torch(SILENT))  # None imports it.
    prelude = (
        "import os, sys, sysconfig\nif 'bdist_wheel' in sys.argv: "
        "assert not os.system(f'nvcc -c -I{sysconfig.get_path(\"include\")} -Xcompiler -fPIC k.cu -o k.o')"
    )
    sources = {"native.cpp": module("native", f"{FULL_API} + PY_MINOR_VERSION"), "k.cu": KERNEL}
    extension = "extra_objects=['k.o'], libraries=['cudart']"
    root = write_package(tmp_path / "package", sources, extension=extension, prelude=prelude)
    monkeypatch.setenv("CCACHE_STATSLOG", str(tmp_path / "outcomes"))
    options = {"out": tmp_path / "dist", "python": f"{HERE.python_version},3.10", "archs": "9.0"}

    own, oldest = hubkernels.build_wheels(root, **options)

    assert (own.python, oldest.python) == (str(HERE.python_version), "3.10")
    unpacked = tmp_path / "oldest"
    zipfile.ZipFile(oldest.path).extractall(unpacked)
    assert under(OLDEST, "import tiny.native; print(tiny.native.answer)", unpacked) == "13"
    calls = [call for call in (tmp_path / "outcomes").read_text().split("# ") if call.startswith("k.cu")]
    assert ["direct_cache_hit" in call for call in calls[1:]] == [False, True]  # The first tried for abi3.

    write_files(root, {"native.cpp": module("native")})
    assert [each.python for each in hubkernels.build_wheels(root, **options)] == [None]
    with pytest.raises(UsageError, match="Give the list to `build_wheels`"):
        hubkernels.build_wheel(root, **options)


@needs_cuda_13
def test_gpu_code_is_compiled_by_the_oldest_toolkit_unless_one_is_named(tmp_path, build):
    root = write_gpu_package(tmp_path / "package", libraries=["nvrtc"])  # As torch's CMake files do, unused.
    built = build(root, archs="9.0")
    assert built.path.name == f"tiny_ext-1.2-1sm90-{EVERY_PYTHON}"
    assert (built.cuda, built.architectures, len(built.requirements)) == (None, ["9.0"], 1)
    (fit,) = hubkernels.check(built.path, hardware="h100", strict=True).fits
    assert all(f"CUDA {cuda}," in fit.versions for cuda in ("12.6", "13.0", "13.2"))

    named = build(root, archs="9.0", cuda="13.0")
    assert (named.path.name, named.cuda) == (f"tiny_ext-1.2+cu130stable.sm90-{EVERY_PYTHON}", "13.0")

    # The binary tells, whatever the file is called.
    renamed = named.path.rename(tmp_path / built.path.name)
    assert "CUDA 12" not in hubkernels.check(renamed, hardware="h100").fits[0].versions


@needs_cuda_13
def test_code_that_asks_for_a_newer_toolkit_gets_it(tmp_path, build, monkeypatch):
    matrix = load_matrix()
    for unneeded in (Version(12, 9), Version(13, 2)):  # Each is a download.
        monkeypatch.delitem(matrix.toolkits, unneeded)
    kernel = f"#include <vector>\n#include <cuda_fp4.h>\n{KERNEL}"
    built = build(
        write_gpu_package(tmp_path / "package", kernel), archs="9.0", progress=(progress := Recorder())
    )
    assert built.cuda is None
    assert any(note.startswith("Building with CUDA 12.8: kernel.cu:2") for note in progress.notes)


@needs_cuda_13
@pytest.mark.parametrize(
    ("package", "reason"),
    [
        (
            {
                "kernel": f"#include <nvrtc.h>\n{KERNEL}int f(int* a) {{ return nvrtcVersion(a, a); }}",
                "libraries": ["nvrtc"],
            },
            "it needs libnvrtc.so.12",
        ),
        (
            {
                "init": "import absent.requirement, torch\nfrom .built import MAJOR\n"
                "if not torch.version.cuda.startswith(MAJOR):\n    raise RuntimeError('Another CUDA')\n"
            },
            "its Python refuses CUDA 13.2 at tiny/__init__.py:4: RuntimeError: Another CUDA",
        ),
    ],
)
@pytest.mark.exhaustive
def test_a_package_that_is_tied_to_its_cuda_gets_a_wheel_for_each(tmp_path, package, reason):
    root = write_gpu_package(tmp_path / "package", **package)
    note_major = "import json, os; cuda = json.loads(os.environ['HUBKERNELS_PRETEND'])['cuda']\n"
    note_major += "open('tiny/built.py', 'w').write(f'MAJOR = {cuda[:2]!r}')\n"
    (root / "setup.py").write_text(note_major + (root / "setup.py").read_text())

    wheels = hubkernels.build_wheels(
        root, out=tmp_path / "dist", archs="9.0", progress=(progress := Recorder())
    )

    names = [f"tiny_ext-1.2+cu{cuda}stable.sm90-{EVERY_PYTHON}" for cuda in ("130", "126")]
    assert [each.path.name for each in wheels] == names
    assert f"This build is for CUDA 12 alone: {reason}" in progress.notes
    (only,) = hubkernels.build_wheels(root, out=tmp_path / "one", hardware="h100")
    assert [file.name for file in (tmp_path / "one").iterdir()] == [only.path.name] == names[:1]


@pytest.mark.parametrize(
    ("check", "required", "label"),
    [
        ("assert torch.__version__ >= '2.11'", "torch>=2.11", ""),
        (f"assert torch.__version__.startswith('{HERE.torch_version}.')", "torch>={0},<{1}", "+torch{0}"),
        # The trial's torch only gives itself out for that release, so this is no refusal.
        ("if torch.__version__ < '2.11': torch.gone_since()", "", ""),
    ],
)
def test_a_torch_that_its_python_refuses_is_left_out_of_the_requirement(
    tmp_path, build, check, required, label
):
    own = HERE.torch_version
    required, label = (text.format(own, own._replace(minor=own.minor + 1)) for text in (required, label))
    root = write_files(write_package(tmp_path / "package"), {"tiny/__init__.py": f"import torch\n{check}\n"})
    built = build(root)
    assert (built.torch, built.path.name) == (required, f"tiny_ext-1.2{label}-{EVERY_PYTHON}")
    assert (f"Requires-Dist: {required}\n" in read_metadata(built.path)) == bool(required)
    assert (f"torch=={own}.*" in built.requirements) == bool(label)


REFUSAL = f"import torch\nassert torch.__version__.startswith('{HERE.torch_version}.')\nimport tiny.native"


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        ({"tiny/ops.py": REFUSAL}, ""),
        ({"wrap.py": REFUSAL}, "py_modules=['wrap']"),
        ({}, f"install_requires=['torch=={HERE.torch_version}.0']"),
    ],
)
def test_a_refusal_outside_the_packages_start_counts_too(tmp_path, build, files, setup):
    built = build(write_files(write_package(tmp_path / "package", setup=setup), files))
    assert built.path.name == f"tiny_ext-1.2+torch{HERE.torch_version}-{EVERY_PYTHON}"
    assert f"torch=={HERE.torch_version}.*" in built.requirements


def test_a_module_imports_before_torch(tmp_path, build):
    source = module("native", "aoti_torch_dtype_float32()", USES_TORCH)
    root = write_package(tmp_path / "package", {"native.cpp": source}, extension="libraries=['torch_cpu']")
    write_files(root, {"tiny/tools.py": "import ctypes\nctypes.CDLL('libcuda.so.1')"})
    site = pip_install(build(root).path, tmp_path / "site")
    code = "import tiny.native; from tiny.native import answer; print(answer, tiny.native.__file__)"
    assert python(code, site) == f"6 {site}/tiny/native.abi3.so"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"native.cpp": module("native", "(abort(), 1)")}, r"native\.\S+\.so does not load: .*SIGABRT"),
        (
            {"native.cpp": "int f() { return 1; }", "tiny/__init__.py": "from . import native"},
            "is no Python module",
        ),
    ],
)
def test_a_wheel_that_does_not_import_is_not_handed_over(tmp_path, build, files, said):
    with pytest.raises(CompileError, match=said):
        build(write_files(write_package(tmp_path / "package"), files), abi="stable")
    assert not (tmp_path / "dist").exists()


def test_the_trial_import_gets_no_token_and_leaves_nothing_in_the_wheel(tmp_path, build, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    init = "import os\nopen(__file__ + '.made', 'w')\nraise OSError(f'token: {\"MY_TOKEN\" in os.environ}')\n"
    root = write_files(write_package(tmp_path / "package"), {"tiny/__init__.py": init})
    built = build(root, progress=(progress := Recorder()))
    assert any(note.endswith("ends at tiny/__init__.py:3: OSError: token: False") for note in progress.notes)
    packed = [Path(name).name for name in zipfile.ZipFile(built.path).namelist() if name.startswith("tiny/")]
    assert packed == ["__init__.py", "native.abi3.so"]


@needs_cuda_13
def test_a_binary_names_no_folder_of_the_machine_that_built_it(tmp_path, build):
    headers = write_files(
        tmp_path / "headers", {"here.h": "inline const char* in_header() { return __FILE__; }"}
    )
    kernel = "#include <here.h>\n#include <vector>\n#include <assert.h>\n"
    kernel += "__global__ void k(int* x) { assert(x); }\n"
    kernel += "const char* f(int a) { return a ? __FILE__ : in_header(); }"
    root = write_gpu_package(tmp_path / "package", kernel)
    (root / "setup.py").write_text((root / "setup.py").read_text().replace(" kernel.cu", " $PWD/kernel.cu"))
    with zipfile.ZipFile(build(root, archs="9.0", include=headers, cuda_flags="--no-compress").path) as wheel:
        binary = wheel.read("tiny/native.abi3.so")
    assert b"\0./kernel.cu\0" in binary and b"\0headers/here.h\0" in binary
    assert bytes(tmp_path) not in binary and bytes(cache_dir()) not in binary
