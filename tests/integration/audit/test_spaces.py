"""`check` of a Space, with real git and pip."""

import json

import pytest
from support.extensions import write_cuda_package, write_package
from support.hub import hub_in_thread
from support.projects import run_cli, write_files
from support.spaces import commit_all, contents, use_index, write_space, write_wheel

import hubkernels
from hubkernels.errors import CheckError
from hubkernels.spaces import fit
from hubkernels.wheel.packing import Identity, pack

TAGS = "cp310-cp310-linux_x86_64.whl"
COMPILES_LATER = {"splat/__init__.py": "from torch.utils.cpp_extension import load", "splat/k.cu": "// CUDA"}


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    return use_index(monkeypatch, tmp_path / "index")


def test_each_line_that_will_fail_is_named_and_no_other(tmp_path, index, library, ampere, monkeypatch):
    tied = library(uses=["_ZN3c104goneEv"], needs=["libc10.so", "libcudart.so.12"])
    monkeypatch.setattr(fit, "exported_symbols", lambda *_: frozenset())
    write_wheel(index, "plain-1.0-py3-none-any.whl")
    write_wheel(index, "splat-1.0-py3-none-any.whl", COMPILES_LATER)
    wheels = [
        write_wheel(tmp_path, "a-1-cp311-cp311-linux_x86_64.whl"),
        write_wheel(tmp_path, f"b-1+cu12torch2.8-{TAGS}", {"b.so": tied}),
        write_wheel(tmp_path, f"c-1-{TAGS}", {"c.so": tied}),
        write_wheel(tmp_path, f"d-1-{TAGS}", {"d.so": ampere}),
    ]
    commit_all(write_cuda_package(tmp_path / "gpu"))
    commit_all(
        write_files(tmp_path / "pure", {"setup.py": "from setuptools import setup; setup(name='pure')"})
    )
    with hub_in_thread(tmp_path / "hub") as hub:
        commit = hub.upload("org/w", {file.name: file for file in wheels})
        url = f"{hub.url.replace('://', '://me:SECRET@')}/kernels/org/w/resolve/{commit}"
        lines = {
            "torch==2.11.0": None,
            "plain": None,
            f"git+file://{tmp_path}/pure": None,
            "never; sys_platform == 'darwin'": None,
            f"git+file://{tmp_path}/gpu": "has no nvcc",
            "splat==1.0": "compiles at run time",
            f"{url}/{wheels[0].name}": "does not install on x86_64 Linux with Python 3.10",
            f"{url}/{wheels[1].name}": "it is for torch 2.8, and the Space has torch 2.11",
            f"{url}/{wheels[2].name}": "2.11 lacks c10::gone",
            f"c2 @ {url}/c2-1-{TAGS}": "[unchecked]",
            f"{url}/{wheels[3].name}": "the GPU of zerogpu is 12.0, and it is built for 8.0",
            "absent==1": "The index has no absent==1 for Python 3.10",
            "./local": "before it has its files",
            "-r more.txt": "pip will not find more.txt",
            "x --no-build-isolation": "pip refuses this line",
        }
        app = "import os, gpu\nos.system('pip install ./local')\n"
        space = write_space(tmp_path / "space", "\r\n".join(lines), **{"more.txt": "", "app.py": app})
        write_package(space / "local")
        script = write_package(space / "vendor/unused") / "setup.py"
        script.write_text(script.read_text().replace("Tiny.Ext", "unused"))
        before = contents(space)
        report = hubkernels.check(space, hardware="zerogpu")

    for number, (line, words) in enumerate(lines.items(), 1):
        found = [str(each) for each in report.findings if each.file == f"requirements.txt:{number}"]
        assert any(each.startswith("error") and words in each for each in found) if words else not found, line
    described = report.describe("error", "warning")
    assert "it is for CUDA 12, and the Space's torch 2.11 comes with CUDA 13.0" in described
    assert "error [start-up] app.py:2: `pip install ./local` compiles at each start" in described
    assert "warning [source] ./vendor/unused: it is an extension" in described
    assert "SECRET" not in described
    assert contents(space) == before


def test_a_wheel_that_the_app_installs_is_judged_too(tmp_path, ampere):
    names = ["old-1-cp39-cp39-linux_x86_64.whl", f"slow-1-{TAGS}", f"lfs-1-{TAGS}", f"later-1-{TAGS}"]
    app = "".join(f"os.system('pip install wheels/{name}')\n" for name in names)
    files = {"app.py": app, "unused.py": app, f"wheels/{names[2]}": "version https://git-lfs.invalid/spec/v1"}
    space = write_space(tmp_path / "space", "torch==2.11.0", **files)
    write_wheel(space / "wheels", names[0])
    write_wheel(space / "wheels", names[1], {"d.so": ampere})
    errors = [
        each for each in hubkernels.check(space, hardware="zerogpu").findings if each.severity == "error"
    ]
    assert [each.file for each in errors] == ["app.py:1", "app.py:2", "app.py:3"]
    for finding, words in zip(errors, ["with Python 3.10", "built for 8.0", "git lfs pull"], strict=True):
        assert words in finding.message


def test_a_torch_that_cannot_be_found_out_is_no_pass(tmp_path):
    done = run_cli("check", write_space(tmp_path / "space", "torch\n"), "--for", "t4", "--json")
    assert done.returncode == CheckError.exit_code
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["rule"], finding["severity"]) == ("unchecked", "error")
    assert "Cannot tell which torch" in finding["message"]


@pytest.mark.parametrize(("python_bytes", "runs"), [(10, False), (10_000, True)])
def test_a_wheel_with_cuda_sources_and_no_binary_compiles_at_run_time(tmp_path, python_bytes, runs):
    files = {
        **COMPILES_LATER,
        "splat/rest.py": "#" * python_bytes,
        "splat-1.dist-info/METADATA": "Name: splat",
    }
    wheel = pack(write_files(tmp_path / "files", files), Identity("splat", "1", "py3-none-any"), tmp_path)
    report = hubkernels.check(wheel, hardware="zerogpu")
    assert report.passed == runs
    assert "at run time" in (report.describe("warning") if runs else report.fits[0].detail)
