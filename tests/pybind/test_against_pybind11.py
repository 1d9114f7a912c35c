"""The same C++, compiled with real pybind11 and with the stand-ins, gives the same results and errors."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import abi3info
import pytest
import torch
from support.pybind_builds import build

pytestmark = pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="stands in for that of 2.13")

SCENARIOS = Path(__file__).with_name("scenarios.py")
TOPICS = [
    *("docstrings", "conversions", "numpy", "arguments", "functions", "errors", "objects", "classes"),
    *("ownership", "inheritance", "enums", "two modules"),
]
# More interpreters for the one binary, separated as in PATH. They need neither pytest nor torch.
OTHER_PYTHONS = list(filter(None, os.environ.get("HUBKERNELS_TEST_PYTHONS", "").split(os.pathsep)))


@cache
def outcomes(module, side, python=sys.executable):
    folder = build(side, *(["plain", "neighbour"] if module == "plain" else [module]))
    # In its development mode, Python checks its memory and the GIL.
    done = subprocess.run([python, "-X", "dev", SCENARIOS, folder, module], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def differences(real, ours):
    assert real
    assert not [line for line, found in real.items() if re.search("NameError|SyntaxError", str(found))]
    return {
        line: (real.get(line), ours.get(line)) for line in real | ours if real.get(line) != ours.get(line)
    }


@pytest.mark.slow
@pytest.mark.parametrize("topic", TOPICS)
def test_without_torch(topic):
    assert differences(outcomes("plain", "real")[topic], outcomes("plain", "stand-ins")[topic]) == {}


@pytest.mark.slow
@pytest.mark.parametrize("topic", ["docstrings", "conversions", "tensors"])
def test_with_torch(topic):
    assert differences(outcomes("tensors", "real")[topic], outcomes("tensors", "stand-ins")[topic]) == {}


@pytest.mark.slow
@pytest.mark.parametrize("side", ["real", "stand-ins"])
def test_a_module_imports_torch_only_if_it_has_torchs_conversions(side):
    assert outcomes("plain", side)["imports"] == {"torch": False}
    assert outcomes("tensors", side)["imports"] == {"torch": True}


@pytest.mark.slow
def test_the_binaries_need_only_the_stable_abi_of_python_3_9():
    folder = build("stand-ins", "plain", "neighbour")
    listing = subprocess.check_output(["nm", "-Du", *folder.glob("*.so")], text=True)
    needed = set(re.findall(r"\b_?Py\w+", listing))
    stable = {**abi3info.FUNCTIONS, **abi3info.DATAS}
    old = {symbol.name for symbol, each in stable.items() if (each.added.major, each.added.minor) <= (3, 9)}
    assert len(needed) > 100
    assert needed - old == set()


@pytest.mark.slow
def test_two_packages_with_scopes_of_their_own_bind_the_same_class(tmp_path):
    copies = []
    for package in ("first", "second"):
        path = shutil.copy(build("stand-ins", "tensors") / "tensors.so", tmp_path / f"{package}.so")
        spec = importlib.util.spec_from_file_location(f"{package}.tensors", path)
        copies.append(importlib.util.module_from_spec(spec))
        spec.loader.exec_module(copies[-1])
    first, second = copies
    assert second.Holder(torch.ones(1)).tensor.item() == 1
    with pytest.raises(TypeError, match="incompatible function arguments"):
        second.Holder.tensor.fget(first.Holder(torch.ones(1)))


def without_pythons_wording(found):
    """Python words its own errors anew in many releases, so only their type counts."""
    is_error = isinstance(found, str) and found.startswith('["raises"')
    return json.loads(found)[:2] if is_error and "incompatible" not in found else found


@pytest.mark.slow
@pytest.mark.parametrize("python", OTHER_PYTHONS)
def test_one_binary_serves_another_python(python):
    here, there = outcomes("plain", "real"), outcomes("plain", "stand-ins", python)
    for topic in set(TOPICS) - {"numpy"}:
        real, ours = (
            {line: without_pythons_wording(found) for line, found in side[topic].items()}
            for side in (here, there)
        )
        assert differences(real, ours) == {}
