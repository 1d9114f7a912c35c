"""What a small call costs through the bridge and through ATen.

    python benchmarks/bridge_calls.py [--device cuda] [--keep FOLDER]

One source is compiled both ways with the system's C++ compiler and the installed torch's headers. The two
builds take turns, and each figure is the best of 200 rounds of 200 calls.
"""

import argparse
import importlib
import subprocess
import sys
import sysconfig
import tempfile
import timeit
from pathlib import Path
from types import ModuleType

import torch

from hubkernels import bridge

SOURCE = """
#include <torch/extension.h>

void check(const at::Tensor& x) {
  TORCH_CHECK(x.is_contiguous() && x.dim() == 2 && x.size(1) > 0 && x.data_ptr<float>(), "bad input");
}
// What the host side of a typical kernel does.
at::Tensor launch(const at::Tensor& x, const at::Tensor& weight, double epsilon) {
  check(x);
  check(weight);
  at::DeviceGuard guard(x.device());
  at::Tensor out = at::empty({x.size(0), x.size(1)}, x.options());
  check(out);
  return out;
}
at::Tensor view(const at::Tensor& x) { return x.view({-1}); }
// These go through Python.
at::Tensor add_number(const at::Tensor& x) { return x + 1; }
at::Tensor add(const at::Tensor& x, const at::Tensor& y) { return x + y; }
void add_in_place(const at::Tensor& x, const at::Tensor& y) { x.add_(y, 0); }
at::Tensor addmm(const at::Tensor& x) { return at::addmm(x, x, x, 0.5, 2); }

#define LIBRARY(name, m) TORCH_LIBRARY(name, m)
LIBRARY(TORCH_EXTENSION_NAME, m) {
  m.def("check", check).def("launch", launch).def("view", view);
  m.def("add_number", add_number).def("add", add).def("add_in_place", add_in_place).def("addmm", addmm);
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("check", check).def("launch", launch);
}
"""

CALLS = {
    "operator: check a tensor": "operators.check.default(x)",
    "operator: check 2 tensors, guard, allocate": "operators.launch.default(x, x, 0.1)",
    "operator: return a view": "operators.view.default(x)",
    "through Python: x + 1, 2 tensors": "operators.add_number.default(x)",
    "through Python: x + y, 3 tensors": "operators.add.default(x, x)",
    "through Python: x.add_(y, 0), 2 tensors": "operators.add_in_place.default(x, x)",
    "through Python: addmm, 4 tensors": "operators.addmm.default(x)",
    "pybind11: check a tensor": "module.check(x)",
    "pybind11: check 2 tensors, guard, allocate": "module.launch(x, x, 0.1)",
}


def compile_module(folder: Path, abi: str) -> None:
    root = Path(torch.__file__).parent
    output = folder / f"calls_{abi}.so"
    if output.exists():
        return
    command = ["c++", "-O3", "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", "-xc++", "-"]
    if abi == "bridge":
        bridge.write_headers(folder / "include")
        command += [*bridge.COMPILE_FLAGS, f"-I{folder}/include"]
    command += [f"-I{root}/include", f"-I{root}/include/torch/csrc/api/include"]
    command += [f"-I{sysconfig.get_path('include')}", f"-DTORCH_EXTENSION_NAME={output.stem}"]
    command += ["-o", str(output), f"-L{root}/lib", "-ltorch_python", "-ltorch_cpu", "-lc10"]
    subprocess.run(command, input=SOURCE, text=True, check=True)


def microseconds(statement: str, modules: list[ModuleType], x: torch.Tensor) -> list[float]:
    timers = []
    for module in modules:
        names = {"module": module, "operators": getattr(torch.ops, module.__name__), "x": x}
        timers.append(timeit.Timer(statement, globals=names))
    rounds = [[timer.timeit(200) / 200 * 1e6 for timer in timers] for _ in range(200)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--keep", type=Path, help="a folder for the two modules, to reuse them")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        for abi in ("aten", "bridge"):
            compile_module(folder, abi)
        sys.path.insert(0, str(folder))
        modules = [importlib.import_module(name) for name in ("calls_aten", "calls_bridge")]

    x = torch.ones(4, 4, device=options.device)
    print(f"torch {torch.__version__}, {options.device}, in µs\n{'':44}{'ATen':>7}{'bridge':>8}{'more':>7}")
    for label, statement in CALLS.items():
        aten, bridged = microseconds(statement, modules, x)
        print(f"{label:44}{aten:7.2f}{bridged:8.2f}{bridged - aten:7.2f}")


if __name__ == "__main__":
    main()
