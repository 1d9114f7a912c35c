from collections import Counter

import pytest
from support.projects import write_files, write_project

from hubkernels.builder.plan import plan
from hubkernels.errors import ProjectError
from hubkernels.project.project import load_project
from hubkernels.project.selection import select
from hubkernels.project.sources import SourceTree


def plans(root, **flags):
    project = load_project(root).override(**flags)
    tree = SourceTree(project)
    return [plan(tree, target) for target in select(project.manifest, project.settings).targets]


def command(planned, source):
    (step,) = (step for step in planned.steps if source in step.command)
    return step.command


def test_a_file_compiles_once_for_each_thing_that_it_needs(tmp_path):
    sources = {
        "plain.cpp": "#include <vector>\n#include <immintrin.h>",
        "device.cu": "#include <cuda_fp16.h>\n#include <cub/cub.cuh>",
        "runtime.cpp": "#include <cuda_runtime.h>",
        "indirect.cu": '#include "shared.h"',
        "csrc/shared.h": " # include <ATen/ATen.h>",
        "unknown.cpp": "#include <fmt/format.h>",
        "computed.cpp": "#include HEADER",
        "named.cpp": '#define BODY <cmath>\n#include "twice.h"',
        "csrc/twice.h": "#include BODY",
    }
    all_plans = plans(write_project(tmp_path, sources, backend="cuda", torch=""), abi="aten")
    steps = {step.output: step for planned in all_plans for step in planned.steps if not step.links}
    counts = Counter(step.label.split()[0] for step in steps.values())
    toolkits = len({planned.target.variant.backend_version for planned in all_plans})
    assert len(all_plans) > toolkits > 1
    assert (counts["plain.cpp"], counts["device.cu"], counts["runtime.cpp"]) == (1, toolkits, toolkits)
    assert counts["named.cpp"] == 1
    assert {counts[name] for name in ("indirect.cu", "unknown.cpp", "computed.cpp")} == {len(all_plans)}


def test_flags_and_architectures_of_two_sections_add_up(tmp_path):
    first = 'cuda-capabilities = ["8.0"]\ncuda-flags = ["-DA", "-static-global-template-stub=false"]\n'
    second = '[kernel.b]\nbackend = "cuda"\ndepends = []\nsrc = ["./k.cu"]\ncuda-capabilities = ["9.0a"]\n'
    section = first + 'cxx-flags = ["-DHOST"]\n' + second + 'cuda-flags = ["-DB", "-std=c++17"]'
    old, _, new = plans(write_project(tmp_path, {"k.cu": ""}, backend="cuda", section=section))
    words = command(new, "k.cu")
    assert {"-DA", "-DB", "-static-global-template-stub=false"} <= set(words)
    assert "-DHOST" not in words
    assert [word for word in words if word.startswith("-std")] == ["-std=c++17"]
    assert [word.rpartition("=")[2] for word in words if "gencode" in word] == ["sm_80", "sm_90a"]
    assert "-static-global-template-stub=false" not in command(old, "k.cu")


@pytest.mark.parametrize(
    ("flags", "links"),
    [
        ('"-rdc", "true"', 2),
        ('"--relocatable-device-code=true"', 2),
        ('"-dc"', 2),
        ('"-rdc=true", "-rdc=false"', 1),
        ('"-DNOTE=-rdc=true"', 1),
    ],
)
def test_each_spelling_of_relocatable_code_gets_a_device_link(tmp_path, flags, links):
    root = write_project(tmp_path, {"k.cu": ""}, backend="cuda", section=f"cuda-flags = [{flags}]")
    (planned,) = plans(root, cuda="13.0")
    assert sum(step.links for step in planned.steps) == links
    assert "-dc" not in command(planned, "k.cu")


def test_the_language_standard_follows_torch(tmp_path):
    old, new = plans(write_project(tmp_path, torch=""), torch=["2.11", "2.12"], abi="aten")
    assert "-std=gnu++17" in command(old, "torch-ext/binding.cpp")
    assert "-std=gnu++20" in command(new, "torch-ext/binding.cpp")


@pytest.mark.parametrize("changed", ["k.cu", "csrc/k.h", "torch-ext/tiny_op/more.py"])
def test_the_id_follows_all_that_ships(tmp_path, changed):
    root = write_project(tmp_path, {"k.cu": '#include "k.h"', "csrc/k.h": ""}, backend="cuda")
    before = [planned.id for planned in plans(root)]
    write_files(root, {"README.md": "", "torch-ext/tiny_op/notes.txt": ""})
    assert [planned.id for planned in plans(root, jobs=7, launcher="none")] == before
    narrowed = [planned.id for planned in plans(root, archs=["9.0"])]
    write_files(root, {changed: "// new"})
    assert len({*before, *narrowed, *(planned.id for planned in plans(root))}) == 9


@pytest.mark.parametrize(
    ("source", "section"),
    [
        ("$(touch x).cu", ""),
        ('a";touch x;".cu', ""),
        ("k.cu", 'include = ["`touch x`"]'),
        ("k.cu", 'cuda-flags = ["-DHOME=$HOME"]'),
        ("k.cu", 'cuda-flags = ["-Xptxas=-v;touch x"]'),
    ],
)
def test_text_that_nvcc_would_hand_to_a_shell_is_refused(tmp_path, source, section):
    with pytest.raises(ProjectError, match="nvcc would let a shell"):
        plans(write_project(tmp_path, {source: ""}, backend="cuda", section=section))


@pytest.mark.parametrize(("machine", "portable"), [("x86_64", "x86-64-v2"), ("aarch64", "armv8-a")])
def test_no_command_is_for_this_machines_processor_or_gpu(tmp_path, machine, portable):
    section = """cxx-flags = ["-march=native", "-mtune=native", "-mcpu=native"]
        cuda-flags = ["-Xcompiler", "-march=native", "-Xcompiler=-O3,-mtune=native", "-arch=native",
                      "--gpu-architecture", "native", "-DLAST"]"""
    root = write_project(tmp_path, {"k.cu": "", "k.cpp": ""}, backend="cuda", section=section)
    write_files(root, {"pyproject.toml": '[tool.hubkernels]\nlink-flags = ["-flto", "-march=native"]'})
    (planned,) = plans(root, cuda="13.0", machines=machine)
    assert not [word for step in planned.steps for word in step.command if "native" in word]
    for words in (command(planned, "k.cu"), command(planned, "k.cpp"), planned.steps[-1].command):
        assert f"-march={portable}" in words
    assert "-Xcompiler=-O3,-mtune=generic -DLAST" in " ".join(command(planned, "k.cu"))
