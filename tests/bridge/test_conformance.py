"""The same C++, compiled against ATen and against the bridge, does the same."""

import itertools
import re

import pytest
import torch
from support.bridge_builds import CASES, both
from support.bridge_outcomes import differences

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DTYPES = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.float16, torch.bfloat16, torch.float32]
DTYPES += [torch.float64, torch.complex64]


def sample(shape, dtype, device):
    values = torch.randn(shape, dtype=dtype if dtype.is_complex else None) * 4
    if dtype.is_floating_point or dtype.is_complex:
        return values.to(device, dtype).requires_grad_()
    return (values > 0 if dtype == torch.bool else values.long()).to(device, dtype)


def one_pair(device):
    yield sample((3, 4), torch.float32, device), sample((3, 4), torch.float32, device)


def each_type_and_layout(device):
    other = sample((3, 4), torch.float64, device)
    for dtype, shape in itertools.product(DTYPES, [(3, 4), ()]):
        yield sample(shape, dtype, device), other
    for dtype in (torch.float32, torch.int32):
        yield sample((4, 3), dtype, device).detach().t(), other
        yield sample((5, 9), dtype, device).detach()[1:4, 1::2], other
        yield sample((2, 3, 4, 5), dtype, device).detach().to(memory_format=torch.channels_last), other
        yield sample((0,), dtype, device), other
    yield torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, 2.0], device=device), other


def all_pairs_of_types(device):
    for left, right in itertools.product(DTYPES, DTYPES):
        yield sample((3, 4), left, device), sample((4,), right, device)
        yield sample((4, 3), left, device).detach().t(), sample((), right, device)


INPUTS = {"once": one_pair, "each": each_type_and_layout, "pairs": all_pairs_of_types}
NAMES = re.findall(r"(?m)^CASE\((\w+)\)", "".join(path.read_text() for path in sorted(CASES.glob("*.h"))))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", NAMES)
def test_case(name, device):
    torch.manual_seed(0)
    found = []
    for inputs in INPUTS[name.split("_")[0]](device):
        found += differences(name, both(), inputs)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("name", ["once_factories", "once_from_memory", "each_arithmetic_with_number"])
def test_case_with_another_default_type(name):
    inputs = sample((3, 4), torch.int32, "cpu"), sample((3, 4), torch.float32, "cpu")
    torch.set_default_dtype(torch.float64)
    try:
        assert not list(differences(name, both(), inputs))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize("name", re.findall(r"(?m)^CASE\((\w+)\)", (CASES / "cuda.cpp").read_text()))
def test_cuda_case(name, device):
    with torch.cuda.stream(torch.cuda.Stream()):
        found = list(differences(name, both("cuda"), next(one_pair(device))))
    assert not found, "\n".join(found)
