"""Packages with no build.toml, published and then loaded by the stock client."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support.extensions import module
from support.hub import hub_in_thread
from support.projects import Recorder, snapshot, write_files
from support.releases import write_manifest
from support.sources import commit

import hubkernels
from hubkernels.errors import ProjectError, ReleaseError

REPO = "me/shapes"
BINDINGS = """\
#include <pybind11/pybind11.h>
namespace py = pybind11;
struct Box { int side; };
PYBIND11_MODULE(shapes_cuda, m) {
  py::class_<Box>(m, "Box").def(py::init<int>()).def_readonly("side", &Box::side);
  m.def("area", [](const Box& box, int scale) { return box.side * box.side * scale * FACTOR; },
        "The area of a box.", py::arg("box"), py::arg("scale") = 1);
  m.def("twice", [](int x) { return 2 * x; }, "Doubles it.");
  OVERLOAD
}
"""
TEXT_OVERLOAD = 'm.def("twice", [](std::string x) { return x + x; });'
SCRIPT = """\
from setuptools import Extension, setup
setup(name="Shapes", version="3.1", description="Areas, quickly.", packages=["shapes"],
      ext_modules=[Extension("shapes_cuda", ["bindings.cpp"], extra_compile_args=["-O0"])])
"""
PYTHON = {
    "shapes/__init__.py": "from shapes.interface import square\n",
    "shapes/interface.py": "import shapes_cuda\n\n\ndef square(x):\n"
    "    return x * 0 + shapes_cuda.area(shapes_cuda.Box(3))\n",
    "shapes/extra.py": "import einops\n",
    "shapes/plugins.py": "import importlib\n\n\ndef find(name):\n    return importlib.import_module(name)\n",
    "tests/test_it.py": "import shapes_cuda\nfrom shapes.interface import square\n\n\n"
    "def test_it():\n    assert square(0) == 9 == shapes_cuda.area(shapes_cuda.Box(3))\n",
    "third_party/lib/COPYING": "Their terms.",
}
CASES = """\
import torch
from hubkernels import Case

def cases():
    yield Case("square", lambda x: x * 0 + 9, [torch.ones(2, 3)])
"""


def write_shapes(root, factor=1, overload=TEXT_OVERLOAD):
    source = BINDINGS.replace("FACTOR", str(factor)).replace("OVERLOAD", overload)
    return write_files(root, {"setup.py": SCRIPT, "bindings.cpp": source, **PYTHON})


def with_stock_client(hub, code, cache):
    """hubkernels cannot be imported there."""
    start = "import sys; sys.modules['hubkernels'] = None; from kernels import get_kernel\n"
    start += f"load = lambda version: get_kernel({REPO!r}, version=version, trust_remote_code=True)\n"
    environment = {**hub.environment(), "KERNELS_CACHE": str(cache)}
    done = subprocess.run(
        [sys.executable, "-c", start + code], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def read(hub, path):
    return open(hub.api.hf_hub_download(REPO, path, repo_type="kernel", revision="v1")).read()  # noqa: PTH123


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    head = commit(write_shapes(root / "upstream"), {"LICENSE": "Our terms."})
    cases = write_files(root / "cases", {"square.py": CASES})
    with hub_in_thread(root / "hub") as hub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_TOKEN", hub.token)
        options = {"repo": REPO, "hub": hub.url, "cases": cases}
        url, progress = f"git+file://{root}/upstream", Recorder()
        result = hubkernels.publish(url, progress=progress, **options)
        yield SimpleNamespace(
            hub=hub, url=url, head=head, options=options, result=result, notes=progress.notes
        )


pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("shapes")]


def test_the_card_and_the_release_tell_what_the_package_is(first):
    card = read(first.hub, "README.md")
    for text in [
        "license: other",
        "# shapes\n\nAreas, quickly.",
        "**Tested:** 1 of its cases passed on the CPU.",
        "It also imports einops,",
        "shapes/plugins.py:5",
        "def shapes_cuda.area(box: Box, scale: int = 1) -> int:",
        '"""The area of a box."""',
        "def shapes_cuda.twice(arg0: str, /)",
        f"upstream, commit {first.head}",
    ]:
        assert text in card
    assert "NVIDIA" not in card and "pytest" not in card
    assert any("shapes/plugins.py:5" in note and note.startswith("warning") for note in first.notes)
    assert read(first.hub, "LICENSES/third_party/lib/COPYING") == "Their terms."
    symbols = json.loads(read(first.hub, f"build/{first.result.loaded_back.variant}/symbols.json"))
    assert {"square", "shapes_cuda.area"} <= {each["name"] for each in symbols["functions"]}


def test_an_unchanged_source_makes_no_commit_and_no_build(first):
    result = hubkernels.publish(first.url, progress=(progress := Recorder()), **first.options)
    assert (result.commit, bool(result.changes)) == (first.result.commit, False)
    assert not [note for note in progress.notes if note.startswith("Building")]


def test_the_guard_sees_overloads_and_two_versions_load_side_by_side(first, tmp_path):
    root = write_shapes(tmp_path / "shapes", factor=10, overload="")
    before, options = snapshot(root), {"repo": REPO, "hub": first.hub.url}
    with pytest.raises(ReleaseError, match=r"shapes_cuda\.twice no longer takes \(str\)[\s\S]*`--version 2`"):
        hubkernels.publish(root, **options)
    hubkernels.publish(root, version=2, **options)

    assert snapshot(root) == before
    code = "one, two = load(1), load(2)\n"
    code += (
        "print(one.square(0), two.square(0), one.shapes_cuda.twice('a'), one.plugins.find('json').__name__)"
    )
    assert with_stock_client(first.hub, code, tmp_path / "cache") == ["9", "90", "aa", "json"]


def test_its_own_tests_run_against_the_kernel(tmp_path, capfd):
    root = write_shapes(tmp_path / "shapes")
    before, result = snapshot(root), hubkernels.test(root)
    assert (result.failures, result.tests) == ((), {"passed": 1})
    assert snapshot(root) == before
    assert hubkernels.get_local_kernel(root).square(1) == 9
    assert not any(each.changed for each in hubkernels.build(root, here=True).variants)


def test_only_the_compiled_module_of_an_application_is_a_kernel(tmp_path):
    root = write_shapes(tmp_path / "app")
    write_files(root, {"shapes/app.py": "import hydra, PIL, cv2, timm, iopath\n"})
    with pytest.raises(ProjectError, match=r"(?s)whole application.*`hubkernels wheel \S+/app` serves"):
        hubkernels.build(root, progress=(progress := Recorder()))
    assert progress.notes == []
    kernel = hubkernels.get_local_kernel(root, module="shapes_cuda")
    assert (sorted(kernel.__all__), kernel.twice(4)) == (["Box", "area", "twice"], 8)


@pytest.mark.exhaustive
def test_a_file_with_only_operators_is_a_kernel_that_names_its_fixed_namespace(tmp_path):
    source = 'TORCH_LIBRARY(lone_ops, m) { m.def("next(int x) -> int", [](int64_t x) { return x + 1; }); }'
    file, progress = write_files(tmp_path, {"ops.cpp": source}) / "ops.cpp", Recorder()
    with hub_in_thread(tmp_path / "hub") as hub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_TOKEN", hub.token)
        hubkernels.publish(file, repo=REPO, hub=hub.url, cxx_flags="-O0", progress=progress)
        code = "import torch; load(1); print(torch.ops.lone_ops.next(1))"
        assert with_stock_client(hub, code, tmp_path / "cache") == ["2"]
        assert "lone_ops::next(int x) -> int" in read(hub, "README.md")
    assert any(note.startswith("warning") and "fixed name lone_ops" in note for note in progress.notes)


def test_a_package_with_unusual_habits_works_or_is_told_of(tmp_path):
    scale = "def scale():\n    import scale as compiled\n    return compiled.answer\n"
    files = {
        "setup.py": "from setuptools import Extension, setup\n"
        "setup(name='Shapes', packages=['shapes', 'shapes.ops'], python_requires='>=3.11',"
        " ext_modules=[Extension('scale', ['scale.cpp'])])",
        "scale.cpp": module(
            "scale", "VALUE", '#include "vendor/v/v.h"\n// PyImport_ImportModule("shapes.ops")'
        ),
        "vendor/v/v.h": "#define VALUE 2",
        "vendor/LICENSE": "Their terms.",
        "customers/acme/NOTICE": "Private.",
        "customers/acme/demo.cpp": "",
        "shapes/__init__.py": scale,
        "shapes/ops/__init__.py": "",
        "shapes/ops/deep.py": "def f(x): return x\ndef g(): pass\n",
        "shapes/late.py": "import torch\ntorch.library.define('_C::rms', '(Tensor x) -> Tensor')\n",
    }
    root = write_files(tmp_path / "shapes", files)
    with hub_in_thread(tmp_path / "hub") as hub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_TOKEN", hub.token)
        hubkernels.publish(root, repo=REPO, hub=hub.url)
        code = "kernel = load(1); print(kernel.scale(), kernel.scale(), kernel.ops.deep.f(7))"
        assert with_stock_client(hub, code, tmp_path / "cache") == ["2", "2", "7"]
        published = hub.api.list_repo_files(REPO, repo_type="kernel", revision="v1")
        assert [name for name in published if "LICENSE" in name] == ["LICENSES/vendor/LICENSE"]
        card = read(hub, "README.md")
        assert all(text in card for text in ("_C::rms(", "scale.cpp:3", "requires Python", "3.11"))

        write_files(root, {"shapes/ops/deep.py": "def f(x): return x\n"})
        with pytest.raises(ReleaseError, match=r"ops\.deep\.g"):
            hubkernels.publish(root, repo=REPO, hub=hub.url)


def test_a_fetched_kernel_project_keeps_its_licence_and_names_its_source(tmp_path):
    write_manifest(tmp_path / "upstream" / "sub", source="def f(): pass")
    head = commit(tmp_path / "upstream", {"LICENSE": "Our terms."})
    with hub_in_thread(tmp_path / "hub") as hub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_TOKEN", hub.token)
        hubkernels.publish(f"git+file://{tmp_path}/upstream#subdirectory=sub", repo=REPO, hub=hub.url)
        assert read(hub, "LICENSE") == "Our terms."
        assert f"commit {head}" in read(hub, "README.md")
