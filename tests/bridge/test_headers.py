"""The headers as a whole: their public names, their generated part, and what a binary needs of torch."""

import re
import subprocess

import abi3info
import pytest
import torch
from support.bridge_builds import CASES, TORCH, bridge_flags, module_path

from hubkernels import bridge

BY_HAND = [
    text for name, text in bridge.headers().items() if re.match(r"hubkernels/(?!generated|pybind/)", name)
]

# ATen has no such names. They are public because the bridge's other classes call them.
OWN_NAMES = {"adopt", "handle", "new_handle", "__attribute__"}
OWN_NAMES |= {"PYBIND11_COMPILER_TYPE", "PYBIND11_CHECK_PYTHON_VERSION"}
NOISE = re.compile(
    r'HUBKERNELS_(?:COLD|LAZY)|//.*|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'|^#(?:.*\\\n)*.*|\[\[.*?\]\]',
    re.MULTILINE,
)


def public_names(header):
    """The macros, and what the namespaces of torch and the public parts of their classes declare."""
    names = set(re.findall(r"(?m)^#define (?!HUBKERNELS|TORCH_TARGET)(\w+)", header))
    visible, statement = [None], ""  # For each open brace, whether it declares public names.
    for token in re.findall(
        r"[{};]|(?:public|private):|(?:(?!public:|private:)[^{};])+", NOISE.sub("", header)
    ):
        if token in ("public:", "private:"):
            visible[-1] = token == "public:" and visible[-2]
        elif token not in "{};":
            statement = re.sub(r"template <(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>", "", token).strip()
            continue
        if visible[-1] and token in "{;":
            names |= declared_by(statement)
        if token == "{" and re.search(r"(?m)^namespace (at|c10|torch)\b[\w:]*$", statement):
            visible.append(True)
        elif token == "{":
            visible.append(bool(visible[-1] and re.match(r"inline namespace|struct", statement)))
        elif token == "}":
            visible.pop()
        statement = ""
    return {name for name in names if not name.startswith("HUBKERNELS")}


def declared_by(statement):
    if re.match(r"(inline |using )?namespace|friend|[,:]|using \w+<", statement) or "operator" in statement:
        return set()
    if statement.startswith("constexpr"):
        return set(re.findall(r"(\w+) =", statement))
    found = re.search(
        r"^(?:enum class|enum|class|struct) (\w+)|^using (?:[\w<>]+::)?(\w+)|(?<!decl)\b(\w+)\(", statement
    )
    return {found[found.lastindex]} - {"decltype"} if found else set()


def test_the_cases_use_every_public_name():
    names = set().union(*map(public_names, BY_HAND))
    assert {
        "TORCH_CHECK",
        "IntArrayRef",
        "packed_accessor32",
        "kF16",
        "checkDim",
        "CUDAGuard",
        "def",
    } <= names
    assert not {"box", "undefined_handle", "declare_and_add"} & names

    sources = [NOISE.sub("", path.read_text()) for path in CASES.iterdir()]
    assert not " ".join(names - OWN_NAMES - set(re.findall(r"\w+", "".join(sources))))


@pytest.mark.slow
def test_a_binary_needs_only_the_c_functions_of_the_oldest_torch():
    listing = subprocess.check_output(["nm", "-DCu", module_path("cpu", "bridge")], text=True)
    assert not re.findall(r"\b(?:at|c10|torch|caffe2)::.*", listing)

    declarations = subprocess.check_output(
        ["c++", "-E", "-xc++", *bridge_flags(), "-"], input="#include <hubkernels/abi.h>", text=True
    )
    needed = set(re.findall(r"\b(?:aoti_)?torch_\w+", listing))
    assert "torch_call_dispatcher" in needed
    assert needed <= set(re.findall(r"\w+", declarations))
    assert "torch_exception_get_what" not in needed


def test_python_is_reached_only_through_the_limited_api_of_3_9():
    """`check` passes over these symbols, because they are weak."""
    symbols = re.findall(r"HUBKERNELS_PYTHON\((Py\w+)\)", bridge.headers()["hubkernels/python/api.h"])
    added = {symbol.name: (each.added.major, each.added.minor) for symbol, each in abi3info.FUNCTIONS.items()}
    assert len(symbols) > 40
    assert [name for name in symbols if added.get(name, (4, 0)) > (3, 9)] == []


@pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="builds borrow the headers of 2.13")
def test_torch_has_each_header_that_is_stood_in_for():
    removed = {"ATen/CUDAGeneratorImpl.h", "THC/THC.h", "THC/THCAtomics.cuh", "THC/THCDeviceUtils.cuh"}
    folders = [TORCH / "include", TORCH / "include/torch/csrc/api/include"]
    names = [name for name in bridge.headers() if not name.startswith(("hubkernels/", "thrust/"))]
    absent = {name for name in names if not any((folder / name).exists() for folder in folders)}
    assert absent == removed


@pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="builds borrow the headers of 2.13")
def test_all_headers_compile_together_without_a_warning():
    for_cuda = re.compile(r"cuda|CUDA|THC|thrust|pybind|python|extension|generated")
    source = "".join(f"#include <{name}>\n" for name in bridge.headers() if not for_cuda.search(name))
    command = ["c++", "-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", *bridge_flags(), "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_atens_headers_leave_the_namespace_torch_to_the_source():
    source = """#include <ATen/ATen.h>
        #include <torch/library.h>
        namespace torch { using at::empty; using at::tensor; }
        at::Tensor x = torch::empty({1}), y = torch::tensor({1});"""
    command = ["c++", "-std=c++17", "-fsyntax-only", *bridge_flags(), "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
