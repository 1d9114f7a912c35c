from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubkernels.compile.processor import processor_notes
from hubkernels.compile.wrappers.arguments import Recipe, command_for, read_invocation, with_header_list

OURS = "-gencode=arch=compute_120,code=sm_120"
SM_80 = "-gencode=arch=compute_80,code=sm_80"
RECIPE = Recipe(
    programs={name: f"/real/{name}" for name in ("gcc", "g++", "nvcc")},
    home="/home",
    stubs="/stubs",
    includes=[],
    moved={"/usr/include/python3.11": "/ours"},
    gencode=[OURS],
    gencode_named=True,
    known_codes=["80", "90", "120"],
    portable=True,
    launcher=[],
    memory=1,
    identity="0",
)


@pytest.mark.parametrize(
    ("own", "named", "expected"),
    [
        ("", False, [OURS]),
        ("-gencode arch=compute_80,code=sm_80", True, [OURS]),
        ("-gencode arch=compute_80,code=sm_80", False, ["-gencode=arch=compute_80,code=sm_80"]),
        ("-gencode=arch=compute_70,code=sm_70 -arch sm_90", False, ["-arch=sm_90"]),
        (f"-gencode=arch=compute_37,code=compute_37 {SM_80}", False, [SM_80, OURS]),
        (f"-gencode arch=compute_37,code=[sm_37,compute_37] {SM_80} {OURS}", False, [SM_80, OURS]),
        (f"-arch sm_37 {SM_80}", False, [SM_80, OURS]),
        (f"{SM_80} -gencode=arch=compute_121,code=compute_121", False, [SM_80]),
        ("-arch=native", False, [OURS]),
        (
            "--generate-code arch=compute_90a,code=sm_90a",
            True,
            ["--generate-code=arch=compute_90a,code=sm_90a"],
        ),
        ("-cubin -arch native", False, [OURS]),
        ("-ptx -arch=sm_80", True, ["-arch=sm_80"]),
    ],
)
def test_whose_architectures_count(own, named, expected):
    command = command_for("nvcc", ["-c", "a.cu", *own.split()], replace(RECIPE, gencode_named=named))
    assert [word for word in command if "arch" in word or "sm_" in word] == expected


def test_nvcc_gets_no_host_compiler_but_ours():
    command = command_for("nvcc", ["-ccbin", "/usr/bin/gcc", "--compiler-bindir=/usr/bin", "a.cu"], RECIPE)
    assert [word for word in command if "bin" in word and "fatbin" not in word] == ["-ccbin=/home/bin/g++"]


@pytest.mark.parametrize(
    "spelling",
    [
        "-Wl,-rpath,{}",
        "-Wl,-rpath={}",
        "-Wl,--enable-new-dtags,-R,{},-z,now",
        "-Wl,-R{}",
        "-Wl,--rpath -Wl,{}",
        "-Xlinker -rpath -Xlinker {}",
    ],
)
def test_only_a_relative_rpath_leaves_the_machine(spelling):
    arguments = ["-shared", "a.o", *spelling.format("/machine:$ORIGIN/lib").split(), "-Wl,-rpath-link,/kept"]
    command = command_for("g++", arguments, RECIPE)
    assert "/machine" not in " ".join(command)
    assert {"-rpath=$ORIGIN/lib", "/kept"} <= set(command)
    assert "/machine" in " ".join(command_for("g++", arguments, replace(RECIPE, portable=False)))


@pytest.mark.parametrize("arguments", ["--version", "-v", "-c a.cpp -o a.o", "-E a.cpp", "-r a.o -o b.o"])
def test_what_is_no_link_gets_no_libraries(arguments):
    assert command_for("g++", arguments.split(), RECIPE) == [
        "/real/g++",
        "-fno-gnu-unique",
        *arguments.split(),
    ]


def test_a_systems_python_headers_are_replaced():
    arguments = ["-c", "-I/usr/include/python3.11", "-isystem", "/usr/include/python3.11"]
    assert command_for("gcc", arguments, RECIPE)[-3:] == ["-I/ours", "-isystem", "/ours"]


WORDS = st.sampled_from(
    ["-o", "-Xlinker", "-Wl,-rpath", "-gencode", "-ccbin", "-Xcompiler", "a.cu", "", "-c"]
)


@given(st.sampled_from(["gcc", "g++", "nvcc"]), st.lists(WORDS | st.text(max_size=8), max_size=6))
def test_any_command_line_reaches_the_compiler(tool, arguments):
    assert command_for(tool, arguments, RECIPE)[0] == f"/real/{tool}"
    assert set(read_invocation(arguments).sources) <= set(arguments)


def test_this_machines_processor_is_no_target_for_a_binary_that_leaves_it():
    assert {"-march=x86-64-v2", "-mtune=generic"} < {
        *command_for("g++", ["-march=native", "-mcpu=native"], RECIPE)
    }
    assert "-Xcompiler=-O3,-march=x86-64-v2" in command_for("nvcc", ["-Xcompiler=-O3,-march=native"], RECIPE)
    assert "-march=native" in command_for("g++", ["-march=native"], replace(RECIPE, portable=False))


def test_flags_for_newer_processors_stay_and_are_named():
    flags = ["-mavx512f", "-march=x86-64", "-march=x86-64-v2", "-march=x86-64-v4", "-mtune=native"]
    (note,) = processor_notes(flags, "x86_64")
    assert "with -mavx512f -march=x86-64-v4, which" in note
    assert "-mavx512f" in command_for("g++", flags, RECIPE)


def test_the_bridge_comes_before_a_packages_flags_and_the_users_come_after():
    recipe = replace(RECIPE, bridge=["-Ibridge"], cxx_flags=["-O1"], cuda_flags=["-O2"], link_flags=["-lz"])
    for tool, source, own in (("g++", "a.cpp", "-O1"), ("nvcc", "a.cu", "-O2")):
        command = command_for(tool, ["-Itorch", "-O3", "-c", source], recipe)
        assert [word for word in command if word in ("-Ibridge", "-Itorch", "-O1", "-O2", "-O3", "-lz")] == [
            *("-Ibridge", "-Itorch", "-O3", own)
        ]


@pytest.mark.parametrize(
    "libraries",
    [
        "-L/t/lib -ltorch_cpu -ltorch_python -lc10",
        "-Wl,--no-as-needed,/t/lib/libtorch_cpu.so /t/lib/libtorch_python.so /t/lib/libc10.so -lc10",
    ],
)
def test_a_bridged_link_takes_stubs_for_torch_and_no_libtorch_python(libraries):
    command = command_for("g++", ["a.o", *libraries.split()], replace(RECIPE, bridge=["-Ibridge"]))
    assert [word for word in command if "torch" in word or "c10" in word] == [
        *("/stubs/libtorch_cpu.so", "/stubs/libc10.so")
    ]


def test_a_bridged_link_names_no_library_that_a_torch_for_cpus_lacks():
    command = command_for("g++", ["a.o", "-lc10_cuda", "-ltorch_cuda"], replace(RECIPE, bridge=["-Ibridge"]))
    assert [word for word in command if "torch" in word or "c10" in word] == ["/stubs/libtorch.so"]


@pytest.mark.parametrize(
    ("own", "file"),
    [
        ("", "spare"),
        ("-MMD", "a.d"),
        ("--generate-dependencies-with-compile --dependency-output a.o.d", "a.o.d"),
    ],
)
def test_nvccs_list_of_headers_goes_where_the_package_expects_it(own, file):
    command = ["nvcc", "-c", "a.cu", "-o", "a.o"]
    assert with_header_list([*command, *own.split()], "spare") == [*command, "-MD", "-MF", file]
