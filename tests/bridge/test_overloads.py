"""Each name has ATen's overloads and defaults. With one missing, a call would silently convert to another."""

import importlib.util
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from support.bridge_builds import TORCH, aten_flags, bridge_flags

from hubkernels import bridge
from hubkernels.bridge.operators import TABLE, operators, root_name

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="the table is that of 2.13"),
]

SCRIPT = Path(__file__).parents[2] / "scripts" / "generate_bridge.py"
# No argument of a type that the bridge has converts to one of these.
MISSING_TYPES = re.compile(r"\b(Storage|Stream|Backend|TensorBase&&|SymInt)\b")
# HUBKERNELS_LAZY makes a template that callers cannot tell from a function.
NO_TEMPLATE = "(?!template(?!<int <anonymous> >))"
SPELLINGS = {
    "ITensorListRef": "ArrayRef<Tensor>",
    "TensorList": "ArrayRef<Tensor>",
    "TensorBase": "Tensor",
    "long int": "int64_t",
    "IntArrayRef": "ArrayRef<int64_t>",
    "OptionalIntArrayRef": "OptionalArrayRef<int64_t>",
    "string_view": "basic_string_view<char>",
    "Deleter": "function<void(void*)>",
}


def normal(parameters):
    """Drops what a caller cannot tell apart: namespaces, aliases, and passing by constant reference."""
    text = re.sub(r"(?:::)?\b(?:at|c10|std|caffe2|torch|hubkernels|bridged|indexing)::", "", parameters)
    for alias, meaning in SPELLINGS.items():
        text = re.sub(rf"\b{alias}\b", meaning, text)
    text = re.sub(r"const ((?:[^,<&]|<[^&]*?>)+?) ?&", r"\1", text)
    return re.sub(r"\s|const ", "", text)


def overloads(flags, names):
    """The compiler lists a name's overloads when a call fits none."""
    calls = [f"{name}({'0, ' * 30}0)" if name.startswith("x.") else f"{name}()" for name in names]
    lines = ["#include <torch/types.h>", "at::Tensor x;"]
    lines += [f"void f{number}() {{ {call}; }}" for number, call in enumerate(calls)]
    command = [
        "c++",
        "-std=c++20",
        "-fsyntax-only",
        "-w",
        "-fno-diagnostics-show-caret",
        *flags,
        "-xc++",
        "-",
    ]
    english = {**os.environ, "LC_ALL": "C"}
    said = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, env=english).stderr

    found = defaultdict(set)
    for line, error in re.findall(r"(?ms)^<stdin>:(\d+):\d+: error(.*?)(?=^<stdin>: In|\Z)", said):
        name = names[int(line) - 3]
        word = re.split(r"\W", name)[-1]
        listed = re.findall(rf"(?:candidate:|to function) '{NO_TEMPLATE}.*?\b{word}\((.*)\)", error)
        found[name] = set(map(normal, listed))
    return found


def bridged_names():
    names = set()
    for operator in operators():
        names |= {{"f": "at::", "m": "x."}[form] + operator.cpp_name for form in operator.forms}
        names |= {f"torch::{operator.cpp_name}"} if operator.has_options and "f" in operator.forms else set()
    members = bridge.headers()["hubkernels/tensor.h"].partition("class Tensor {")[2].partition(" private:")[0]
    names |= {
        f"x.{name}" for name in re.findall(r"(?m)^  (?! )(?:\[\[.*\]\] )?[\w:&* ]+ ([a-z]\w+)\(", members)
    }
    by_hand = re.findall(r"(?m)^\w[\w:<>, ]+ ([a-z]\w+)\(", bridge.headers()["hubkernels/functions.h"])
    return sorted(names | {f"at::{name}" for name in by_hand} | {"at::from_blob", "torch::from_blob"})


def test_each_name_has_atens_overloads():
    names = bridged_names()
    theirs, ours = overloads(aten_flags(), names), overloads(bridge_flags(), names)
    assert "int" in theirs["x.std"]
    without_arguments = {f"at::{operator.name}" for operator in operators() if not operator.inputs}
    assert {name for name in names if not ours[name]} <= without_arguments
    assert sum(map(len, theirs.values())) > 3000

    def lacking(name):
        return sorted(each for each in theirs[name] - ours[name] if not MISSING_TYPES.search(each))

    def surplus(name):
        # Torch has removed the overloads with names of dimensions, and the bridge keeps those that pass none.
        return sorted(each for each in ours[name] - theirs[name] if "nullopt_t" not in each)

    assert {name: lacking(name) for name in names if lacking(name)} == {}
    assert {name for name in names if surplus(name)} == {"x.adopt", "x.handle", "x.new_handle"}


def declarations(text):
    """Each function that has a default, with the names of its parameters and their defaults."""
    found = set()
    for name, listed in re.findall(r"(?m)^.*? (\w+)\((.*=.*?)\)(?: const)?(?:;| \{)$", text):
        listed = re.sub(r"(::)?(at|c10|std)::|<[^=]*?>", "", listed.split(") ")[0]).replace(" = ", "=")
        listed = listed.replace("=nullopt", "={}")
        found.add((name, tuple(re.findall(r"(\w+)(?:=(\{.*?\}|[^,]+))?(?:, |$)", listed))))
    return found


def test_each_default_is_atens():
    folder = TORCH / "include" / "ATen"
    roots = {root_name(operator.name) for operator in operators()}
    functions = "".join((folder / "ops" / f"{root}.h").read_text() for root in roots)
    methods = (folder / "core" / "TensorBody.h").read_text().replace("__dispatch_", "")
    for ours, theirs in (("functions", functions), ("methods", methods)):
        found = declarations(bridge.headers()[f"hubkernels/generated/{ours}.h"])
        assert len(found) > 150
        assert found - declarations(theirs) == set()


def test_the_table_is_up_to_date():
    spec = importlib.util.spec_from_file_location("generate_bridge", SCRIPT)
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    assert script.table() == TABLE.read_text()
