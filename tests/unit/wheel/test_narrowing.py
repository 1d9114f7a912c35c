"""Which build follows which obstacle."""

from dataclasses import replace
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.projects import Recorder

from hubkernels.errors import UsageError
from hubkernels.sources.source_files import SourceFiles
from hubkernels.targets.architecture import Architecture
from hubkernels.targets.extension import Target, default_archs
from hubkernels.targets.version import Version
from hubkernels.wheel.abi import Obstacle, Suspect, build_narrowing, widest

NO_FILES = SourceFiles(())


def own(cuda="13.0", archs="", torch="2.13"):
    cuda, named = Version.parse(cuda), tuple(map(Architecture.parse, archs.split()))
    return Target(
        Version.parse(torch), cuda, Version(3, 12), named or tuple(default_archs(cuda, "x86_64")), bool(named)
    )


def attempts(abi, target, obstacles, keeps_toolkit=False, progress=None, source=NO_FILES):
    """The targets that are tried, and None at the end if the build fails."""
    tried, obstacles, progress = [], iter(obstacles), progress or Recorder()

    def build(attempt):
        tried.append(attempt)
        if (suspects := next(obstacles, None)) is not None:
            raise Obstacle(suspects, "the reason", "the cause", "")

    try:
        build_narrowing(
            abi, widest(abi, source, target, progress, keeps_toolkit=keeps_toolkit), target, build, progress
        )
    except Obstacle:
        tried.append(None)
    return tried


def brief(target):
    return (
        target and f"{'abi3' if target.limited_api else 'bridge' if target.bridged else 'aten'} {target.cuda}"
    )


@pytest.mark.parametrize(
    ("abi", "obstacles", "expected"),
    [
        ("auto", [], ["abi3 12.8"]),
        ("aten", [{"bridge", "newer toolkit"}], ["aten 13.0", None]),
        ("auto", [{"limited API"}], ["abi3 12.8", "bridge 12.8"]),
        ("auto", [{"bridge"}], ["abi3 12.8", "aten 13.0"]),
        ("stable", [{"bridge"}], ["abi3 12.8", None]),
        ("auto", [{"newer toolkit"}] * 2, ["abi3 12.8", "abi3 12.9", "abi3 13.0"]),
        ("auto", [{"limited API", "toolkit", "bridge"}] * 3, ["abi3 12.8", "bridge 13.0", "aten 13.0", None]),
        ("auto", [set()], ["abi3 12.8", None]),
    ],
)
def test_only_the_suspects_are_given_up(abi, obstacles, expected):
    assert list(map(brief, attempts(abi, own(), obstacles))) == expected


@pytest.mark.parametrize(
    ("cuda", "archs", "expected"),
    [("13.0", "9.0", "12.6"), ("12.6", "", "12.8"), ("12.6", "12.0f", "12.9"), ("13.2", "7.0", "12.6")],
)
def test_the_toolkit_follows_the_architectures_and_not_the_torch(cuda, archs, expected):
    (target,) = attempts("auto", own(cuda, archs), [])
    assert str(target.cuda) == expected
    assert " ".join(map(str, target.archs)) == (archs or "7.5 8.0 8.6 8.9 9.0 10.0 12.0+PTX")


def test_a_named_toolkit_stays_and_must_know_the_architectures():
    assert list(map(brief, attempts("auto", own(), [], keeps_toolkit=True))) == ["abi3 13.0"]
    with pytest.raises(UsageError, match=r"CUDA 13\.0 cannot build for the architecture 7\.0"):
        attempts("auto", own(archs="7.0"), [], keeps_toolkit=True)


def test_a_torch_that_is_older_than_the_bridge_gets_aten_and_the_reason():
    target = own(torch="2.9")
    assert attempts("auto", target, [], progress=(progress := Recorder())) == [target]
    assert progress.notes == [
        "Building against ATen, for torch 2.9 alone: the stable ABI starts with torch 2.10"
    ]


@given(
    st.sampled_from(["auto", "stable"]),
    st.sampled_from(["12.6", "12.8", "12.9", "13.0"]),
    st.sampled_from(["", "9.0"]),
    st.lists(st.sets(st.sampled_from(get_args(Suspect))), max_size=4),
)
def test_no_build_is_tried_twice_and_each_step_is_explained(abi, cuda, archs, firsts):
    target, progress = own(cuda, archs), Recorder()
    obstacles = [*firsts, *[{"limited API", "toolkit", "bridge"}] * 9]
    *tried, end = attempts(abi, target, obstacles, progress=progress)
    assert end is None
    assert len(set(tried)) == len(tried) == len(progress.notes) + 1
    assert all(each.bridged for each in tried) or abi == "auto"
    if len(tried) > len(firsts) and tried[-1].bridged:  # An unknown cause leaves nothing untried.
        assert replace(target, bridged=True) in tried


@pytest.mark.parametrize(
    ("line", "expected", "note"),
    [
        ("#if CUDA_VERSION >= 11080", "12.6", None),
        ("int version = CUDART_VERSION;", "12.6", None),
        ("#if defined(CUDA_VERSION) && CUDA_VERSION >= 12070", "12.8", "Building with CUDA 12.8: k.cu:2 has"),
        ("  #if __CUDACC_VER_MAJOR__ > 12 || __CUDACC_VER_MINOR__ >= 9", "12.9", "Building with CUDA 12.9"),
        ("#if CUDA_VERSION >= 13000", "12.6", "note: k.cu:2 has other code for CUDA 13.0"),
    ],
)
def test_code_for_a_newer_toolkit_is_not_lost_in_silence(tmp_path, line, expected, note):
    (tmp_path / "k.cu").write_text(f"// First.\n{line}\n")
    source, progress = SourceFiles((tmp_path / "k.cu",)), Recorder()
    (target,) = attempts("auto", own(archs="9.0"), [], progress=progress, source=source)
    assert str(target.cuda) == expected
    assert [each[: len(note or "")] for each in progress.notes] == [note] * bool(note)


@pytest.mark.parametrize(
    ("guard", "expected"), [("", "aten 13.0"), ("py::gil_scoped_acquire gil;", "abi3 12.8")]
)
def test_python_in_an_openmp_loop_stays_with_aten(tmp_path, guard, expected):
    (tmp_path / "k.cpp").write_text(f"if (omp_get_thread_num() == 0) {{ {guard} py::print(i); }}")
    assert list(map(brief, attempts("auto", own(), [], source=SourceFiles((tmp_path / "k.cpp",))))) == [
        expected
    ]
