"""What the stand-ins lack does not compile, and `find_gaps` says that real pybind11 would serve."""

import subprocess

import pytest
from support.bridge_builds import bridge_flags

from hubkernels.bridge import NVCC_FRONT_END, Gap, find_gaps, first_uses, write_placeholders
from hubkernels.targets.version import Version
from hubkernels.toolchain.cuda import TARGET, cuda_toolkit
from hubkernels.toolchain.host import host_compiler

NO_CASTER = " as an argument or result of pybind11"
OF_TORCH = " as torch's own Python class"  # Only ATen has these.

# One line of source each, and what it lacks.
USES = [
    ("#include <torch/extension.h>", None),
    ("#include <pybind11/numpy.h>", None),
    ("#include <driver_types.h>", None),
    ("struct A { virtual ~A(); virtual int f(); }; struct B : A {}; struct C {}; py::module_ m;", None),
    ("void a(py::array_t<float>);", "pybind11::array_t"),
    ("void b(pybind11::buffer);", "pybind11::buffer"),
    ('void c() { py::class_<C>(m, "C").def_buffer(); }', "pybind11::class_::def_buffer"),
    ('void d() { py::class_<A, B>(m, "A"); }', "pybind11's trampolines and custom holders"),
    (
        'void e() { m.def("e", [](std::unique_ptr<C>) {}); }',
        "pybind11's smart_holder for a unique_ptr argument",
    ),
    ('void f() { m.def("f", [](char16_t) {}); }', f"char16_t{NO_CASTER}"),
    ('void i() { m.def("i", [](auto) {}); }', "pybind11 with these types"),
    ('void j() { m.def("j", [] { return at::kCPU; }); }', f"c10::DeviceType{OF_TORCH}"),
    ('void k() { m.def("k", [](cudaError_t) {}); }', f"cudaError{OF_TORCH}"),
    (
        "void l(py::tuple t) { py::make_tuple(*t); }",
        "pybind11's make_tuple of a keyword or a starred object",
    ),
    ("void g(PyObject* x) { PyTuple_GET_ITEM(x, 0); }", "PyTuple_GET_ITEM"),
    ("PYBIND11_DECLARE_HOLDER_TYPE(T, Pointer<T>);", "PYBIND11_DECLARE_HOLDER_TYPE"),
    ('void h() { m.def("h", a_typing_error, py::arg("x")); }', None),
]


def compile_errors(folder, name, source, *flags):
    (folder / name).write_text(source)
    gcc = host_compiler().cxx
    root = cuda_toolkit(Version(13, 0)).root
    command = [gcc, "-fsyntax-only"]
    if name.endswith(".cu"):
        command = [root / "bin/nvcc", f"-ccbin={gcc}", *NVCC_FRONT_END]
    command += ["-DPy_LIMITED_API=0x030A0000", *flags, *bridge_flags(), name]
    command += [f"-I{root / TARGET}/include", f"-I{root / TARGET}/include/cccl"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode
    return done.stdout + done.stderr


@pytest.mark.parametrize("name", ["bindings.cpp", "bindings.cu"])
def test_names(tmp_path, name):
    gaps = find_gaps(compile_errors(tmp_path, name, "\n".join(line for line, _ in USES)))
    expected = [
        Gap(lacking, name, number, OF_TORCH not in lacking)
        for number, (_, lacking) in enumerate(USES, 1)
        if lacking
    ]
    assert first_uses(gaps) == expected


def test_a_header_and_its_placeholder(tmp_path):
    source = "\n#include <pybind11/chrono.h>\n"
    expected = [Gap("<pybind11/chrono.h>", "a.cpp", 2, needs_python=True)]
    assert find_gaps(compile_errors(tmp_path, "a.cpp", source)) == expected
    assert write_placeholders(expected, tmp_path / "placeholders")
    assert find_gaps(compile_errors(tmp_path, "a.cpp", source, "-Iplaceholders")) == expected
