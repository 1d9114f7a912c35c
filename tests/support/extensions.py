"""Tiny extension packages. They include no torch header, so they compile in a second or two."""

import os
import subprocess
import sys
import zipfile

from support.projects import write_files


def module(name, value="42", head=""):
    """Source of a Python module whose `answer` is `value`."""
    return (
        f"#include <Python.h>\n{head}\n"
        f'static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}"}};\n'
        f"PyMODINIT_FUNC PyInit_{name}() {{\n"
        "  PyObject* self = PyModule_Create(&definition);\n"
        f'  PyModule_AddIntConstant(self, "answer", {value});\n'
        "  return self;\n"
        "}\n"
    )


def write_package(root, sources=None, *, extension="", setup="", prelude=""):
    """Each source becomes a module of `tiny`. The texts go into Extension(), into setup(), and before it."""
    sources = sources or {"native.cpp": module("native")}
    names = [name for name in sources if name.endswith(".cpp")]
    modules = ", ".join(f'Extension("tiny.{name[:-4]}", ["{name}"], {extension})' for name in names)
    script = f'from setuptools import Extension, setup\n{prelude}\nsetup(name="Tiny.Ext", version="1.2", '
    script += f'packages=["tiny"], ext_modules=[{modules}], {setup})\n'
    return write_files(root, {"setup.py": script, "tiny/__init__.py": "", **sources})


def write_cuda_package(root):
    """As many are: it wants a GPU at build time, and has its own idea of architectures."""
    script = """\
        import numpy, torch
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension

        flags = {"cxx": [], "nvcc": ["-gencode", "arch=compute_70,code=sm_70", "-arch=sm_86"]}
        found = [CUDAExtension("gpu", ["gpu.cu"], extra_compile_args=flags)]
        torch.zeros(1).numpy()
        setup(
            name="gpu",
            version="1",
            description=f"{torch.__version__} {torch.version.cuda} {torch.cuda.get_device_capability()}",
            ext_modules=found if torch.cuda.is_available() and torch.has_cuda else [],
            cmdclass={"build_ext": BuildExtension},
        )
    """
    kernel = "#include <cuda_profiler_api.h>\n__global__ void fill(int* x) { *x = 1; }"
    return write_files(root, {"setup.py": script, "gpu.cu": module("gpu", head=kernel)})


def read_metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(next(name for name in archive.namelist() if name.endswith("/METADATA"))).decode()


def python(code, *folders, **variables):
    """What a new Python prints, with `folders` on its path."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders)), **variables}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def pip_install(wheel, folder):
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-compile"]
    subprocess.run([*command, "--target", folder, wheel], check=True)
    return folder
