"""The bridge frees every tensor, list, string and optional that crosses the C ABI."""

import ctypes

import pytest
import torch
from support.bridge_builds import module
from support.bridge_outcomes import leaks

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def test_the_measure_sees_one_small_leak():
    malloc = ctypes.CDLL(None).malloc
    assert leaks(lambda: malloc(8))


def test_cases():
    bridged = module("cpu", "bridge")
    # glibc leaks when a library is not found.
    for name in sorted(set(bridged.cases) - {"once_dynamic_library"}):
        for dtype in [torch.float32, torch.int32] if name.startswith("pairs") else [torch.float32]:
            x = torch.ones(3, 4, dtype=dtype)
            assert not leaks(lambda name=name, x=x: bridged.run(name, x.clone(), x.clone()), rounds=10), name


def test_registered_operators():
    bridged = module("cpu", "bridge")
    operators, x = getattr(torch.ops, bridged.__name__), torch.ones(2, 2)

    def call_each():
        operators.optionals(x.clone(), 1, 1.0, [0], "long" * 20)
        operators.lists([x.clone(), x], [x], [0], [1.0, 2.0], [None, x.clone()], [True])
        operators.maybe(True, x.clone())
        operators.sizes(x.clone())
        operators.numbers_and_text(1, 1.0, True, "a", "b")
        operators.defaults(x.clone())
        operators.write_and_return(x.clone())
        operators.with_scalar(x.clone(), 2.5)
        with pytest.raises(RuntimeError):
            operators.refuse(x.clone())
        bridged.nested({"a": [x.clone()]}, (x, 1))

    assert not leaks(call_each)
