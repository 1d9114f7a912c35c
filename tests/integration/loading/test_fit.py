"""When no variant fits. The GPU is a stand-in for NVML; the binaries are real."""

import ctypes
import json
import subprocess

import pynvml
import pytest
import torch
from support.releases import REPO, put
from typer.testing import CliRunner

from hubkernels import get_kernel
from hubkernels.cli.app import app
from hubkernels.errors import LoadError
from hubkernels.hub.stock_choice import judge_names
from hubkernels.targets import nvml
from hubkernels.targets.machine import this_machine
from hubkernels.targets.version import Version
from hubkernels.toolchain.cuda import cuda_toolkit
from hubkernels.toolchain.host import host_compiler

CU130 = "torch-stable-abi28-cu130-x86_64-linux"
NVML = """
#include <cstdio>
#include <cstdlib>
#include <cstring>
extern "C" {
int nvmlInitWithFlags(unsigned) { return 0; }
int nvmlShutdown() { return 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned) { strcpy(text, "580.1"); return 0; }
int nvmlSystemGetCudaDriverVersion(int* version) { *version = atoi(getenv("DRIVER")); return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = strlen(getenv("GPUS")); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, char** gpu) {
  *gpu = getenv("GPUS") + index;
  return **gpu == 'x' ? 4 : 0;  // 4 is "no permission".
}
int nvmlDeviceGetCudaComputeCapability(char* gpu, int* a, int* b) { *a = *gpu - '0'; *b = 0; return 0; }
int nvmlDeviceGetName(char* gpu, char* to, unsigned) { strcpy(to, *gpu == '9' ? "H100" : "A100"); return 0; }
int nvmlDeviceGetUUID(char* gpu, char* text, unsigned) { sprintf(text, "GPU-%c", *gpu); return 0; }
}
"""


def shared_library(folder, source):
    (folder / "source.cpp").write_text(source)
    command = [host_compiler().cxx, "-shared", "-fPIC", "source.cpp", "-o", "library.so"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "library.so"


@pytest.fixture(scope="module")
def binary_for_80(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binary")
    (folder / "kernel.cu").write_text("__global__ void one(float* x) { *x = 1; }")
    nvcc = [cuda_toolkit(Version(13, 0)).nvcc, "-ccbin", host_compiler().cxx]
    subprocess.run(
        [*nvcc, "-fatbin", "-gencode=arch=compute_80,code=sm_80", "kernel.cu"], cwd=folder, check=True
    )
    source = r'asm(".section .nv_fatbin, \"a\"\n.incbin \"kernel.fatbin\"\n.previous");'
    return {"kernel.so": shared_library(folder, source).read_bytes()}


@pytest.fixture(scope="module")
def nvml_library(tmp_path_factory):
    return shared_library(tmp_path_factory.mktemp("nvml"), NVML)


@pytest.fixture
def gpus(nvml_library, monkeypatch):
    """A torch for CUDA 13.0 that nobody may initialize, and GPUs by major capability: gpus("89")."""

    def install(majors, *, driver=13000):
        monkeypatch.setenv("GPUS", majors)
        monkeypatch.setenv("DRIVER", str(driver))
        nvml.read_driver.cache_clear()

    def forbidden(*arguments):
        pytest.fail("loading initialized CUDA, so a forked child could not use it")

    judge_names([])  # `kernels` imports tvm-ffi if it is installed, and that import asks CUDA for a GPU.
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(nvml_library))
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    for name in ("is_available", "_lazy_init", "get_device_capability", "get_device_properties"):
        monkeypatch.setattr(torch.cuda, name, forbidden)
    yield install
    nvml.read_driver.cache_clear()


def test_metadata_says_90_and_the_binary_holds_80(hub, gpus, binary_for_80):
    put(hub, "raise SystemExit('it was imported')", [CU130], archs=["9.0"], files=binary_for_80)
    gpus("9")
    with pytest.raises(LoadError) as error:
        get_kernel(REPO)
    assert f"{CU130}: it has code for 8.0, and none for a GPU of 9.0" in error.value.cause
    assert "1 × H100 (9.0)" in error.value.cause and "580.1 (up to CUDA 13.0)" in error.value.cause
    assert "get_local_kernel" in error.value.remedy and "Install torch" not in error.value.remedy


def test_the_binary_also_wins_when_it_holds_more_than_the_metadata_says(hub, gpus, binary_for_80):
    put(hub, "VALUE = 80", [CU130], archs=["9.0"], files=binary_for_80)
    gpus("8")
    assert get_kernel(REPO).VALUE == 80


def test_a_later_variant_or_an_older_version_steps_in(hub, gpus, binary_for_80, caplog):
    put(hub, "VALUE = 'old'", [CU130], archs=["9.0"])
    put(hub, "VALUE = 'compiled'", [CU130], version=2, files=binary_for_80)
    gpus("9")
    assert get_kernel(REPO).VALUE == "old"
    assert get_kernel(REPO, check_arch=False).VALUE == "compiled"
    put(hub, "VALUE = 'compiled'", [CU130], version=3, files=binary_for_80)
    third = put(hub, "VALUE = 'python'", ["torch-cuda"], version=3)
    assert get_kernel(REPO, revision=third).VALUE == "python"
    assert f"torch-cuda loads in place of {CU130}: it has code for 8.0" in caplog.text


def test_a_machine_with_two_kinds_of_gpu_loads_and_warns(hub, gpus, binary_for_80, caplog, monkeypatch):
    put(hub, "VALUE = 80", [CU130], files=binary_for_80)
    gpus("89")
    assert get_kernel(REPO).VALUE == 80
    assert "no code for this machine's GPUs of 9.0" in caplog.text
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-9")
    with pytest.raises(LoadError, match=r"none for a GPU of 9\.0"):
        get_kernel(REPO)


def test_a_gpu_that_this_process_may_not_use_is_left_out(gpus):
    gpus("x9")
    assert this_machine().gpus == ("H100 (9.0)",)


def test_ptx_needs_a_driver_as_new_as_its_toolkit(hub, gpus):
    put(hub, "VALUE = 1", [CU130], archs=["8.0+PTX"])
    gpus("9", driver=12080)
    with pytest.raises(LoadError, match=r"only PTX for a GPU of 9\.0, too new for a driver of CUDA 12\.8"):
        get_kernel(REPO)
    gpus("9")
    assert get_kernel(REPO).VALUE == 1


@pytest.fixture
def only_version_3_fits(hub, gpus):
    gpus("9")
    for version in (1, 2):
        put(hub, "", ["torch23-cxx11-cu130-x86_64-linux", "torch-rocm"], version=version)
    put(hub, "", ["torch-cuda"], version=3)
    put(hub, "", ["torch-cuda"], version=4, archs=["8.0"])


def test_the_message_names_the_only_version_that_fits(only_version_3_fits):
    with pytest.raises(LoadError) as error:
        get_kernel(REPO, version=1)
    assert f"torch    {torch.__version__}, built for cuda 13.0" in error.value.cause
    assert "torch-rocm: backend (rocm) does not match" in error.value.cause
    version, build, other_torch = error.value.remedy.splitlines()
    assert "Use version 3," in version and "torch 2.3 built for CUDA 13.0" in other_torch
    assert "get_local_kernel" in build


def test_build_cannot_help_a_release_without_its_source(only_version_3_fits):
    with pytest.raises(LoadError, match="build=True cannot help"):
        get_kernel(REPO, version=1, build=True)


def test_doctor_explains_and_fails_or_names_the_variant(hub, only_version_3_fits):
    failed = CliRunner().invoke(app, ["doctor", REPO, "--version", "1", "--hub", hub.url])
    assert "H100 (9.0)" in failed.stdout and "Torch version (2.3) does not match" in failed.stdout
    assert isinstance(failed.exception, LoadError) and "Use version 3," in failed.exception.remedy

    found = json.loads(
        CliRunner().invoke(app, ["doctor", REPO, "--hub", str(hub.directory), "--json"]).stdout
    )
    assert (found["branch"], found["variant"], found["machine"]["capabilities"]) == (
        "v3",
        "torch-cuda",
        ["9.0"],
    )


def test_doctor_alone_sees_a_driver_that_is_too_old(gpus):
    gpus("9", driver=12040)
    assert (
        "needs a driver for CUDA 13, and this one ends at 12.4" in CliRunner().invoke(app, ["doctor"]).stdout
    )
