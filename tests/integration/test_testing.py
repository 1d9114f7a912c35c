"""`hubkernels test`, and the templates that `init` writes."""

import importlib.util
import subprocess
import sys

import pytest
from support.projects import Recorder, run_cli, write_files

import hubkernels
from hubkernels.errors import LoadError, UsageError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_architecture")]

MANIFEST = """
[general]
name = "plain-op"
version = 1
license = "MIT"
backends = ["cuda"]
[general.hub]
repo-id = "org/plain"
[torch-noarch]
"""
PACKAGE = {
    "build.toml": MANIFEST,
    "torch-ext/plain_op/__init__.py": "from .double import double\n",
    "torch-ext/plain_op/double.py": "def double(x):\n    return 2 * x\n",
    "torch-ext/plain_op/utils.py": "",
}
CASES = """
import torch
from hubkernels import Case

def cases():
    yield Case("double", lambda x: 3 * x, (torch.ones(2),))
"""
IMPORTS = """
import importlib.util, subprocess, sys
import kernels, plain_op.double, plain_op.utils, pytest

@pytest.mark.kernels_ci
def test_one_module(kernel):
    assert kernel is plain_op is kernels.get_kernel("org/plain", version=1)
    assert plain_op.double(2) == 4
    assert plain_op.utils is sys.modules[f"{kernel.__name__}.utils"]
    assert not importlib.util.find_spec("utils")
    subprocess.run([sys.executable, "-c", "from plain_op import double"], check=True)

def test_left_out():
    assert False
"""


def test_tests_get_one_kernel_by_name_and_from_the_client_in_every_process(tmp_path):
    files = {"tests/conftest.py": "import plain_op", "tests/test_it.py": IMPORTS, "tools/test_x.py": "1 / 0"}
    project = write_files(tmp_path / "a: b", {**PACKAGE, **files})
    done = run_cli("test", "--", "-m", "kernels_ci", "--strict-markers", cwd=project)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed, 1 deselected" in done.stdout


@pytest.mark.parametrize(
    ("files", "reasons"),
    [
        (
            {"cases/double.py": CASES, "tests/test_it.py": "def test_it(): assert False"},
            ["double (float32[2]) on cpu", "pytest has failed: 1 failed"],
        ),
        ({"tests/test_it.py": "import os\ndef test_it(): os._exit(0)"}, ["did not finish"]),
        ({"tests/test_it.py": "import pytest\ndef test_it(): pytest.skip()"}, ["No case and no test ran"]),
    ],
)
def test_a_run_that_proves_nothing_or_shows_a_fault_fails(tmp_path, files, reasons):
    result = hubkernels.test(write_files(tmp_path, {**PACKAGE, **files}))
    assert not result.passed
    for reason, failure in zip(reasons, result.failures, strict=True):
        assert reason in failure


EXIT = "import pytest\ndef test_fails(): assert False\ndef test_ends(): pytest.exit('', returncode=0)\n"
FORGIVE = "def pytest_sessionfinish(session): session.exitstatus = 0"


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"test_it.py": EXIT.replace("import pytest", "import pytest\ndef test_ok(): ...")}, "1 failed"),
        ({"test_it.py": EXIT.replace("False", "True")}, "stopped before its end"),
        (
            {"test_it.py": "def test_ok(): ...\ndef test_fails(): assert False", "conftest.py": FORGIVE},
            "1 failed",
        ),
    ],
)
def test_no_test_or_plugin_can_turn_a_failure_into_exit_code_0(tmp_path, files, reason):
    write_files(write_files(tmp_path, PACKAGE) / "tests", files)
    done = run_cli("test", tmp_path)
    assert done.returncode == 7 and reason in done.stderr


def test_a_package_of_tests_may_have_the_name_of_the_client(tmp_path):
    test = "from kernels import get_kernel\nfrom .utils import ONE\ndef test_it(one): assert one == ONE\n"
    files = {"__init__.py": "", "utils.py": "ONE = 1", "test_it.py": test}
    files["conftest.py"] = "import pytest\n@pytest.fixture\ndef one(): return 1\n"
    write_files(write_files(tmp_path, PACKAGE) / "tests" / "kernels", files)
    assert hubkernels.test(tmp_path, ["tests/kernels"]).tests == {"passed": 1}


def test_an_import_that_fails_shows_its_line(tmp_path, capfd):
    write_files(tmp_path, {**PACKAGE, "torch-ext/plain_op/double.py": "\nimport plain_op\n"})
    with pytest.raises(LoadError, match="No module named 'plain_op'"):  # Users could not import it either.
        hubkernels.test(tmp_path)
    assert 'double.py", line 2' in capfd.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"pytest_args": "-k x"},
        {"under": "no-such-debugger --args"},
        {"under": "'gdb"},
        {"compute_sanitizer": "memchek"},
        {"compute_sanitizer": "memcheck", "sanitize": "address"},
    ],
)
def test_bad_options_are_refused(tmp_path, options):
    with pytest.raises(UsageError):
        hubkernels.test(write_files(tmp_path, PACKAGE), **options)


@pytest.mark.exhaustive
def test_addresssanitizer_names_the_line_of_an_overrun_and_an_edit_compiles_one_file(tmp_path, capfd):
    hubkernels.init(tmp_path, "my-op")
    hubkernels.build(tmp_path, here=True, sanitize="address")
    source = tmp_path / "csrc/square_cpu.cpp"
    source.write_text(source.read_text().replace("i < count", "i < count + 16"))
    progress = Recorder()
    # The tests and not the cases, since pytest captures their output.
    result = hubkernels.test(tmp_path, cases=False, sanitize="address", progress=progress)
    assert not result.passed
    assert progress.compiled == ["csrc/square_cpu.cpp"]
    assert f"{source}:6" in capfd.readouterr().err


def test_the_aten_template_passes_under_a_plain_pytest_which_builds_one_variant_and_says_so(tmp_path):
    hubkernels.init(tmp_path, "my-op", template="aten")
    command = [sys.executable, "-m", "pytest", "-k", "layout or refused"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "torch-ext/binding.cpp" in done.stderr
    (variant,) = (tmp_path / "build").iterdir()
    assert variant.name.startswith("torch-stable-abi")


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs triton")
@pytest.mark.exhaustive
def test_the_triton_templates_own_code_runs_with_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    hubkernels.init(tmp_path, "triton", template="triton")  # That name must not hide Triton itself.
    result = hubkernels.test(tmp_path, ["-k", "layout or refused"])
    assert (result.failures, len(result.cases.results), result.tests["passed"]) == ((), 6, 4)

    source = tmp_path / "torch-ext/triton/triton_square.py"
    source.write_text(source.read_text().replace("values * values", "values + values"))
    hubkernels.build(tmp_path, here=True)
    assert run_cli("verify", tmp_path).returncode == 7


def test_an_unknown_template_is_refused(tmp_path):
    with pytest.raises(UsageError, match='Did you mean "triton"'):
        hubkernels.init(tmp_path / "op", template="tritn")
    assert not (tmp_path / "op").exists()
