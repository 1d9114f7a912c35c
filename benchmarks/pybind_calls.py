"""What a call from Python costs through the bridge, with the stand-ins for pybind11 and with real pybind11.

    python benchmarks/pybind_calls.py

One source is compiled both ways with -O2. The two builds take turns, and each figure is the best of 200
rounds of 500 calls.
"""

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

struct State { int count = 0; };

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("nothing", [] {});
  m.def("numbers", [](int a, double b, bool c) { return a + b + c; },
        py::arg("a"), py::arg("b"), py::arg("c") = true);
  m.def("overloaded", [](const std::string&) {}).def("overloaded", [](double) {});
  m.def("sizes", [](std::vector<int64_t> sizes) { return sizes; });
  m.def("check", [](const at::Tensor& x) { TORCH_CHECK(x.is_contiguous()) });
  m.def("launch", [](at::Tensor x, at::Tensor, double) { return at::empty({x.size(0)}, x.options()); });
  py::class_<State>(m, "State").def(py::init<>()).def_readwrite("count", &State::count)
      .def("step", [](State& self) { ++self.count; });
}
"""
BUILDS = {"real": [], "stand_ins": ["-DPy_LIMITED_API=0x030A0000"]}
CALLS = [
    *("m.nothing()", "m.numbers(1, 2.0)", "m.numbers(a=1, b=2.0, c=False)", "m.overloaded(1)"),
    *("m.sizes([1, 2, 3])", "m.check(x)", "m.launch(x, x, 0.1)", "m.State()", "state.step()", "state.count"),
]


def compile_module(folder: Path, name: str) -> ModuleType:
    root = Path(torch.__file__).parent
    command = [
        "c++",
        "-O2",
        "-DNDEBUG",
        "-std=c++20",
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-xc++",
        "-",
    ]
    command += [*bridge.COMPILE_FLAGS, *BUILDS[name], f"-DTORCH_EXTENSION_NAME={name}"]
    command += [f"-I{path}" for path in (folder / "include", root / "include", sysconfig.get_path("include"))]
    command += ["-o", str(folder / f"{name}.so"), f"-L{root}/lib", "-ltorch_cpu"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def nanoseconds(statement: str, modules: list[ModuleType]) -> list[float]:
    x = torch.ones(4, 4)
    timers = [timeit.Timer(statement, globals={"m": m, "x": x, "state": m.State()}) for m in modules]
    rounds = [[timer.timeit(500) / 500 * 1e9 for timer in timers] for _ in range(200)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bridge.write_headers(Path(folder, "include"))
        sys.path.insert(0, folder)
        modules = [compile_module(Path(folder), name) for name in BUILDS]

    print(f"{'Nanoseconds':32}{'pybind11':>9}{'stand-ins':>10}{'ratio':>7}")
    for statement in CALLS:
        real, ours = nanoseconds(statement, modules)
        print(f"{statement:32}{real:9.0f}{ours:10.0f}{ours / real:7.2f}")


if __name__ == "__main__":
    main()
