"""Each remedy is followed to the letter, and the next build must succeed."""

import re
import shlex

import pytest
from support.extensions import module, pip_install, python, read_metadata, write_package
from support.projects import run_cli, write_files

import hubkernels
from hubkernels.errors import CompileError, UsageError
from hubkernels.wheel.remedies import _KNOWN

pytestmark = pytest.mark.slow

NVCC = "import os, sys\nif 'bdist_wheel' in sys.argv: os.system('nvcc -c -Xcompiler -fPIC {} k.cu')"
NO_HALF = "-D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__"


def cpp(head, value="42", flags=()):
    return {
        "sources": {"native.cpp": module("native", value, head)},
        "extension": f"extra_compile_args={[*flags]}",
    }


def cuda(source, flags=""):
    sources = {"native.cpp": module("native"), "k.cu": source}
    return {
        "sources": sources,
        "extension": "extra_objects=['k.o'], libraries=['cudart']",
        "prelude": NVCC.format(flags),
    }


def follow(root, *options):
    """Builds, and then again with the first options that the error names in backticks. Returns the error."""
    command = ["wheel", root, "--out", root.parent / "dist", *options]
    failed = run_cli(*command)
    assert failed.returncode
    advice = shlex.split(re.search(r"(?:[Aa]dd|on with) `(--[^`]+)`", failed.stderr)[1])
    done = run_cli(*command, *advice)
    assert done.returncode == 0, done.stderr
    return failed.stderr


# What makes each known error whose remedy is a flag.
KNOWN = {
    "AT_CHECK": cpp("#define TORCH_CHECK(x) 1", "AT_CHECK(1)"),
    "newer processors": cpp(
        "#include <immintrin.h>\nint f(__m256i* a) { *a = _mm256_add_epi8(*a, *a); return 0; }"
    ),
    "errors of warnings": cpp("static void unused() {}", flags=["-Wall", "-Werror"]),
    "Older compilers": cpp("int* p = (void*)0x10;"),
    "half types": cuda("#include <cuda_fp16.h>\n__global__ void k(__half* x) { *x = 1.f; }", NO_HALF),
    "extended-lambda": cuda("void f() { auto g = [] __device__() {}; }"),
    "Only Hopper": cuda('__global__ void k() { asm("wgmma.fence.sync.aligned;"); }'),
}


@pytest.mark.parametrize("said", KNOWN)
@pytest.mark.exhaustive
def test_a_known_error_is_cured_by_its_flag(tmp_path, monkeypatch, said):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    assert said in follow(write_package(tmp_path / "package", **KNOWN[said]), "--abi", "aten")


@pytest.mark.exhaustive
def test_zerogpus_9_0_gives_way_to_the_architecture_that_the_remedy_names(tmp_path, build):
    source = '__global__ void k() {\n#if __CUDA_ARCH__ == 900\nasm("wgmma.fence.sync.aligned;");\n#endif\n}'
    root = write_package(tmp_path / "package", **cuda(source))
    with pytest.raises(CompileError, match=r"Add `--arch 9\.0a`.* `--arch 12\.0`"):
        build(root, hardware="zerogpu")
    assert build(root, hardware="zerogpu", archs="9.0a").architectures == ["9.0a", "12.0"]
    assert build(root, hardware="zerogpu", archs="12.0").architectures == ["12.0"]


@pytest.mark.exhaustive
def test_what_cuda_13_has_removed_is_in_cuda_12(tmp_path):
    root = write_package(tmp_path / "package", **cuda("int f(cudaDeviceProp p) { return p.clockRate; }"))
    assert "CUDA 13 has removed this" in follow(root, "--cuda", "13.0", "--arch", "9.0")


@pytest.mark.exhaustive
def test_an_instruction_that_one_gpu_lacks_builds_for_the_others(tmp_path, build):
    root = write_package(tmp_path / "package", **cuda('__global__ void k() { asm("cp.async.wait_all;"); }'))
    with pytest.raises(CompileError, match="Name others with `--arch`"):
        build(root, archs="7.5,8.0")
    assert build(root, archs="8.0").architectures == ["8.0"]


@pytest.mark.exhaustive
def test_what_torch_has_removed_is_in_the_bridge(tmp_path, build):
    root = write_package(tmp_path / "package", **cpp("#include <THC/THC.h>", flags=["-O0"]))
    with pytest.raises(CompileError, match="`--abi stable` has its common parts"):
        build(root, abi="aten", cuda="13.0")
    assert build(root, abi="stable", cuda="13.0").path.exists()


def test_no_flag_is_advised_without_a_test_that_follows_it():
    elsewhere = ("CUDA 13 has removed", "Name others with", "--abi stable", "texture references")
    elsewhere += ("only for x86", "oldest Arm processors")  # In test_arm.py.
    for _, remedy in _KNOWN:
        assert any(said in remedy for said in (*KNOWN, *elsewhere)), remedy


def test_an_extension_that_needs_a_flag_of_setup_py_gets_it(tmp_path):
    prelude = "import sys\nif '--cuda_ext' in sys.argv: sys.argv.remove('--cuda_ext')\n"
    prelude += "else: setup = lambda ext_modules, _real=setup, **others: _real(**others)"
    assert "no compiled extension" in follow(write_package(tmp_path / "package", prelude=prelude))

    line = f'{tmp_path}/package --config-settings="--build-option=--cuda_ext"'
    listing = write_files(tmp_path, {"requirements.txt": line}) / "requirements.txt"
    assert len(hubkernels.build_wheels(requirements=listing, out=tmp_path / "listed")) == 1


def test_a_library_of_the_users_machines_can_be_declared(tmp_path):
    source = module("native", "eglGetError()", 'extern "C" int eglGetError();')
    root = write_package(tmp_path / "package", {"native.cpp": source}, extension="libraries=['EGL']")
    assert "`--system-lib libEGL.so.1`" in follow(root)

    (wheel,) = (tmp_path / "dist").iterdir()
    assert "Requires-External: libEGL.so.1\n" in read_metadata(wheel)
    assert "counts on libEGL.so.1 for eglGetError" in hubkernels.check(wheel).describe("warning")
    machine = write_files(tmp_path / "machine", {"egl.c": "int eglGetError() { return 7; }"})
    run_cli(
        "run", "--cuda", "none", "--", "gcc", "-shared", "-fPIC", "egl.c", "-o", "libEGL.so.1", cwd=machine
    )
    site, code = pip_install(wheel, tmp_path / "site"), "import tiny.native; print(tiny.native.answer)"
    assert python(code, site, LD_LIBRARY_PATH=str(machine)) == "7"


def test_a_header_that_the_package_has_elsewhere_is_not_called_absent(tmp_path):
    sources = {"native.cpp": module("native", head="#include <lib/a.h>"), "third party/lib/a.h": ""}
    assert "The package has third party/lib/a.h" in follow(write_package(tmp_path / "package", sources))


def test_a_header_of_cuda_is_found_by_the_host_compiler(tmp_path):
    assert "belongs to CUDA" in follow(
        write_package(tmp_path / "package", **cpp("#include <cuda_runtime.h>"))
    )


def test_a_module_that_setup_py_lacks_comes_with_the_option(tmp_path, build):
    root = write_package(tmp_path / "package", prelude="import iniconfig")
    with pytest.raises(
        CompileError, match=r"(?s)setup\.py:2: ModuleNotFoundError.*needs iniconfig.*`--with`"
    ):
        build(root)
    assert build(root, build_requirements="iniconfig").path.exists()


NINJA = "import subprocess, pathlib\npathlib.Path('build.ninja').write_text('rule cc\\n command = true\\n"
NINJA += "build a.o: cc absent.cu\\n')\ntry: subprocess.run(['ninja'], check=True)\n"
NINJA += "except Exception as error: raise RuntimeError('Error compiling objects for extension') from error"


@pytest.mark.parametrize(
    ("package", "said"),
    [
        ({}, r"cc1plus: fatal error: native\.cpp: No such file"),
        ({"prelude": "open('requirements.txt')"}, r"setup\.py:2: FileNotFoundError.*requirements\.txt"),
        ({"prelude": NINJA}, r"ninja: error: 'absent\.cu', needed by 'a\.o', missing"),
    ],
)
def test_an_sdist_that_lacks_a_file_is_sent_to_its_repository(tmp_path, build, package, said):
    root = write_package(tmp_path / "package", **package)
    write_files(root, {"PKG-INFO": "Name: tiny\nHome-page: https://github.com/me/tiny\n"})
    (root / "native.cpp").unlink()
    with pytest.raises(CompileError, match=f"^The package's build failed:\n{said}") as caught:
        build(root)
    assert "Traceback" not in caught.value.cause
    assert "`hubkernels wheel git+https://github.com/me/tiny`" in caught.value.remedy


@pytest.mark.parametrize("options", [{"config_settings": "flag"}, {"system_libs": "EGL"}])
def test_a_value_of_the_wrong_form_is_refused(tmp_path, build, options):
    with pytest.raises(UsageError, match=r"KEY=VALUE|such as libEGL\.so\.1"):
        build(write_package(tmp_path / "package"), **options)
