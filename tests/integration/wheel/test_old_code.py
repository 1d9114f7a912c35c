"""Code that today's compilers refuse, or that was written for one machine."""

import os

import pytest
from support.extensions import module, pip_install, python, write_package
from support.projects import Recorder

from hubkernels.errors import CompileError

pytestmark = pytest.mark.slow

OLD = """\
#include <glm/detail/setup.hpp>
#include <omp.h>
#ifdef __AVX__
#error The wheel would need this machine's processor.
#endif
static int sum() {
  int total = 0;
#pragma omp parallel for reduction(+ : total)
  for (int i = 0; i < 4; i++) total += PART;
  return total + (FLT_MAX > 0) + std::array{1}[0] + removed();
}
"""
PATCH = """\
--- a/native.cpp
+++ b/native.cpp
@@ -1,2 +1,3 @@
 #include <Python.h>
+#define removed() 0
 #include <glm/detail/setup.hpp>
"""


def test_old_code_has_a_way_through(tmp_path, build, monkeypatch):
    source = module("native", "sum()", OLD)
    flags = 'extra_compile_args=["-fopenmp", "-march=native", "-DPART=0"]'
    root = write_package(tmp_path / "package", {"native.cpp": source}, extension=flags)
    with pytest.raises(CompileError, match="Add `--headers glm`"):
        build(root)

    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("CXXFLAGS", "-fno-such-flag")
    (tmp_path / "fix.patch").write_text(PATCH)
    options = {"cxx_flags": "-UPART '-DPART=(5 + 5)'", "link_flags": "-Wl,-soname,mine", "headers": "glm"}
    built = build(root, patch=tmp_path / "fix.patch", progress=(progress := Recorder()), **options)

    site = pip_install(built.path, tmp_path / "site")
    assert python("import tiny.native; print(tiny.native.answer)", site) == "42"
    assert b"\0mine\0" in next(site.rglob("*.so")).read_bytes()
    notes = "\n".join(progress.notes)
    assert "CXXFLAGS is ignored" in notes
    assert "-march=native became -march=x86-64-v2" in notes
    assert "native.cpp does not include <array>, <cfloat>, so we did" in notes


def test_only_a_file_that_needs_a_newer_standard_gets_it(tmp_path, build):
    sources = {
        "new.cpp": module("new", "__cplusplus", "#include <c10/util/Exception.h>"),
        "old.cpp": module("old", "__cplusplus", "void gone_in_17() throw(int) {}"),
    }
    root = write_package(tmp_path / "package", sources, extension="extra_compile_args=['-std=c++14', '-O0']")
    built = build(root, progress=(progress := Recorder()))

    assert "-abi3-" in built.path.name
    assert any("got -std=c++17" in note for note in progress.notes)
    code = "from tiny import new, old; print(new.answer, old.answer)"
    assert python(code, pip_install(built.path, tmp_path / "site")) == "201703 201402"


def test_what_cuda_13_has_moved_or_changed_still_builds(tmp_path, build):
    declaration = "template <int N> __global__ void fill(int* x)"
    files = {
        "native.cpp": module("native", "THRUST_MAJOR_VERSION", "#include <thrust/version.h>"),
        "defines.cu": f"{declaration} {{ *x = N; }}\ntemplate __global__ void fill<1>(int*);",
        "launches.cu": f"{declaration};\nvoid launch(int* x) {{ fill<1><<<1, 1>>>(x); }}",
    }
    prelude = "import os, sys\nif 'bdist_wheel' in sys.argv:\n"
    prelude += " os.system('nvcc -c -Xcompiler -fPIC defines.cu; nvcc -c -Xcompiler -fPIC launches.cu')"
    extension = "extra_objects=['defines.o', 'launches.o'], libraries=['cudart'],"
    extension += " include_dirs=[os.environ['CUDA_HOME'] + '/include']"
    root = write_package(tmp_path / "package", files, extension=extension, prelude=prelude)
    site = pip_install(build(root, cuda="13.0", archs="9.0").path, tmp_path / "site")
    assert python("import tiny.native; print(tiny.native.answer)", site) == "3"
