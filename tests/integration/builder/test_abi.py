"""--abi for kernel projects. What the bridge itself does has its own tests."""

import pytest
from support.projects import CPU, Recorder, write_files, write_project

import hubkernels
from hubkernels.errors import CompileError

# A header that only the real ATen has, and which is quick to compile.
NEEDS_ATEN = "\n#include <c10/util/LeftRight.h>\n"
SMALL = "#include <c10/util/Half.h>\nfloat rounded(float x) { return c10::Half(x); }\n"
ATEN = "torch213-cxx11-cpu-x86_64-linux"


def names(result):
    return [variant.name for variant in result.variants]


def test_auto_takes_the_bridge_and_no_torch_headers(tmp_path, cache):
    root = write_project(tmp_path / "op", {"small.cpp": SMALL}, torch="")
    assert names(hubkernels.build(root, abi="auto")) == [CPU]
    tools = {link.name for link in cache.glob("builds/*/.hk/tools/*")}
    assert tools == {"gcc-x86_64", "bridge", "python-headers", "torch-stable-abi"}
    assert not hubkernels.build(root, abi="stable").variants[0].changed


def test_stable_names_the_gaps_of_every_file(tmp_path):
    sources = {"a.cpp": "\n\n#include <ATen/NoSuchHeader.h>\n", "b.cpp": f"{SMALL}int x = c10::absent();\n"}
    with pytest.raises(CompileError, match="--abi auto") as caught:
        hubkernels.build(write_project(tmp_path / "op", sources, torch=""), abi="stable", jobs=1)
    assert caught.value.cause.splitlines()[1:] == [
        "  a.cpp:3: <ATen/NoSuchHeader.h>",
        "  b.cpp:3: c10::absent",
    ]


@pytest.mark.slow
def test_auto_falls_back_says_why_and_remembers(tmp_path):
    root = write_project(tmp_path / "op", {"a.cpp": NEEDS_ATEN}, torch="")
    write_files(root, {"pyproject.toml": '[tool.hubkernels]\nabi = "auto"\ntorch = ["2.13"]\n'})
    assert names(hubkernels.build(root)) == [ATEN]

    # A launcher that fails shows that no compiler runs.
    progress = Recorder()
    assert names(hubkernels.build(root, launcher="/bin/false", progress=progress)) == [ATEN]
    (note,) = progress.notes
    assert "built with ATen" in note
    assert "a.cpp:2" in note

    write_files(root, {"a.cpp": "int a;"})
    assert names(hubkernels.build(root)) == [CPU]


def test_an_error_outside_torchs_headers_is_not_tried_again_with_aten(tmp_path):
    root = write_project(tmp_path / "op", {"a.cpp": "int a = typo;"}, torch="")
    with pytest.raises(CompileError, match="typo"):
        hubkernels.build(root, progress=(progress := Recorder()))
    assert not any("ATen" in note for note in progress.notes)


def test_every_shard_reaches_the_same_verdict(tmp_path):
    shares = []
    for part in (1, 2):
        root = write_project(tmp_path / f"machine{part}", {"a.cpp": NEEDS_ATEN}, torch="")
        selection = hubkernels.variants(root, abi="auto", torch="2.12,2.13", shard=f"{part}/2")
        shares += [target.variant.name for target in selection.targets]
    assert shares == [ATEN.replace("213", "212"), ATEN]


def test_a_failure_of_the_machine_is_no_verdict(tmp_path):
    root = write_project(tmp_path / "op", torch="")
    with pytest.raises(CompileError):
        hubkernels.build(root, abi="auto", launcher="/bin/false")
    assert names(hubkernels.build(root, abi="auto")) == [CPU]
