"""Which variants share a binary. Nothing is compiled here."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.projects import write_project

import hubkernels
from hubkernels.builder.plan import plan
from hubkernels.builder.sharing import share_binaries
from hubkernels.project.project import load_project
from hubkernels.project.selection import select
from hubkernels.project.sources import SourceTree
from hubkernels.targets.gpus import FUTURE_GPU, exists_on, known_gpus
from hubkernels.targets.matrix import load_matrix
from hubkernels.targets.processors import MACHINES

MATRIX = load_matrix()
ONE, TWO, THREE = "12.8 12.8 12.8", "12.8 12.8 13.0", "12.6 12.8 13.0"


def selected(root, source="", section="", **options):
    write_project(root, {"k.cu": source}, backend="cuda", section=section)
    return hubkernels.variants(root, **options)


def toolkits(selection):
    return " ".join(str(target.toolkit) for target in selection.targets)


def newer_section(minver):
    return f'[kernel.new]\nbackend = "cuda"\ndepends = []\nsrc = ["k.cu"]\ncuda-minver = "{minver}"'


@pytest.mark.parametrize(
    ("section", "options", "expected", "reason"),
    [
        ("", {}, ONE, ""),
        ("", {"archs": "9.0"}, "12.6 12.6 12.6", ""),
        ("", {"machines": "x86_64,aarch64"}, f"{ONE} 13.0", ""),
        ("", {"cuda": "12.6,12.8,13.0"}, THREE, ""),
        ("", {"abi": "aten"}, THREE, ""),
        ("", {"only": "*cu130*"}, "13.0", ""),
        ("", {"archs": "9.0,11.0", "machines": "aarch64"}, "13.0", ""),
        ('cuda-capabilities = ["8.0", "12.0f"]', {}, "12.9 12.9 12.9", ""),
        ('cuda-capabilities = ["8.0+PTX"]', {}, "12.6 12.6 12.6", ""),
        ('cuda-capabilities = ["8.0+PTX", "10.0"]', {}, "12.6 12.8 12.8", "only PTX for 9.0"),
        (newer_section("12.8"), {}, "12.6 12.8 12.8", "kernel.new needs CUDA 12.8"),
        (newer_section("13.0"), {}, TWO, "kernel.new needs CUDA 13.0"),
        (newer_section("12.9"), {}, "12.8 12.8 12.9 12.9", "kernel.new needs CUDA 12.9"),
        (newer_section("12.0").replace("[]", '["cutlass_4_0"]'), {}, THREE, "depends on CUTLASS"),
        ('cuda-flags = ["-DMINE=CUDA_VERSION"]', {}, THREE, "build.toml:"),
    ],
)
def test_the_fewest_builds_and_why(tmp_path, section, options, expected, reason):
    selection = selected(tmp_path, section=section, **options)
    assert toolkits(selection) == expected
    assert bool(selection.reasons) == bool(reason) and all(reason in each for each in selection.reasons)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("#if CUDA_VERSION >= 11000 && __CUDA_ARCH__ >= 800", ONE),
        (
            "#if __CUDACC_VER_MAJOR__ > 12 || \\\n (__CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ >= 3)",
            ONE,
        ),
        ("#if defined CUDART_VERSION && !(CUDART_VERSION < 12040) // CUDA_VERSION", ONE),
        ("#ifdef CUDA_VERSION\n/* cublasSgemm(x), if\n CUDA_VERSION > 13000 */", ONE),
        ("#define HAS_MAPS (CUDA_VERSION >= 12010)", ONE),
        ("curandState state; auto s = cublasStatus_t(0); curand_init(1, 2, 3, &state);", ONE),
        ("#elif CUDART_VERSION >= 13000", TWO),
        ("#if __CUDACC_VER_MAJOR__ >= 13 && defined(FAST)", TWO),
        ('auto url = "http://x"; cublasSgemm (handle);', TWO),
        ("at::cuda::getCurrentCUDABlasHandle()", TWO),
        ('dlopen("libnvrtc.so.12", 1)', TWO),
        ("#if CUDA_VERSION >= 12080", "12.6 12.8 12.8"),
        ("#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208", "12.6 12.8 12.8"),
        ("if constexpr (CUDA_VERSION >= 11000) {}", THREE),
        ("#define MINE CUDA_VERSION", THREE),
        ("#if __has_include(<cuda_fp4.h>)", THREE),
        ("#if CUB_VERSION >= 200800", THREE),
    ],
)
def test_no_variant_loses_a_path_of_the_source(tmp_path, source, expected):
    selection = selected(tmp_path, f"/* Two\nlines. */\n{source}\n")
    assert toolkits(selection) == expected
    assert all("k.cu:3 " in each for each in selection.reasons) and bool(selection.reasons) == (
        expected != ONE
    )


def test_variants_of_one_binary_have_one_plan(tmp_path):
    targets = selected(tmp_path).targets
    plans = [plan(SourceTree(load_project(tmp_path)), target) for target in targets]
    assert len({(each.id, each.steps) for each in plans}) == 1 < len(plans)


def test_a_binary_stays_in_one_shard_unless_one_would_be_empty(tmp_path):
    def sizes(parts):
        shards = [selected(tmp_path, "cublasCreate(0)", shard=f"{part + 1}/{parts}") for part in range(parts)]
        return [len(each.targets) for each in shards]

    assert (sizes(2), sizes(3)) == ([2, 1], [1, 1, 1])


CODES = ["7.0", "7.5", "8.0", "8.6", "8.7", "9.0", "10.0", "10.1", "10.3", "11.0", "12.0", "12.1"]
ARCHS = st.lists(
    st.sampled_from([*CODES, *(f"{code}+PTX" for code in CODES), "9.0a", "10.0a", "10.0f", "12.0a", "12.0f"]),
    max_size=5,
)
SECTIONS = st.lists(st.tuples(ARCHS, st.sampled_from(["12.0", "12.0", "12.8", "12.9", "13.0"])), max_size=2)
TOOLKITS = st.sets(st.sampled_from(sorted(MATRIX.toolkits)), min_size=2)


def runs(archs, gpu, toolkit, driver):
    """NVIDIA's rules: machine code needs a driver of its major version, and PTX one as new as itself."""
    if driver.major < toolkit.major:
        return False
    return any(arch.runs_natively_on(gpu) or (arch.runs_on(gpu) and driver >= toolkit) for arch in archs)


@settings(max_examples=200)
@given(ARCHS, SECTIONS, ARCHS, TOOLKITS)
def test_no_gpu_and_no_driver_loses_its_code(first, more, asked, named):
    text = f"cuda-capabilities = {first}\n"
    for number, (archs, minver) in enumerate(more):
        text += f"{newer_section(minver).replace('new', f's{number}')}\ncuda-capabilities = {archs}\n"
    matrix = replace(MATRIX, stable_abi_cuda=tuple(sorted(named)))
    with tempfile.TemporaryDirectory() as folder:
        root = write_project(Path(folder), {"k.cu": ""}, backend="cuda", section=text)
        project = load_project(root).override(archs=asked, machines=MACHINES)
        before = select(project.manifest, project.settings, matrix)
        after = share_binaries(before, SourceTree(project), matrix)

    builds = {}
    for old, new in zip(before.targets, after.targets, strict=True):
        assert (new.variant, new.sections.keys(), new.unshared()) == (old.variant, old.sections.keys(), old)
        assert builds.setdefault(new.build, (new.toolkit, new.sections)) == (new.toolkit, new.sections)
        toolkit, machine = matrix.toolkits[new.toolkit], old.variant.machine
        assert machine in toolkit.machines and all(map(toolkit.can_build, new.archs))
        for name, archs in old.sections.items():
            assert {arch.code for arch in archs} <= {arch.code for arch in new.sections[name]}
            for gpu in [gpu for gpu in [*known_gpus(), FUTURE_GPU] if exists_on(gpu, machine)]:
                # A GPU has no driver from before the first toolkit that knows it.
                knowing = [each for each in matrix.toolkits if gpu in matrix.toolkits[each].capabilities]
                first_driver = max(old.toolkit, min(knowing, default=max(matrix.toolkits)))
                for driver in [each for each in matrix.toolkits if each >= first_driver]:
                    if runs(archs, gpu, old.toolkit, driver):
                        assert runs(new.sections[name], gpu, new.toolkit, driver)
