"""The results of the group norm operators against float64 and eager torch."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.group_norm import ACTIVATIONS, EPS, assert_accurate, from_ops, from_torch, inputs
from support.norm import DTYPES, assert_near, assert_same, random, widen

SHAPES = [  # With the groups, and whether they are channels-last.
    ((3, 64, 10), 32, False),
    ((4, 40, 7, 7), 8, False),
    ((2, 128, 32, 32), 32, False),
    ((8, 6, 17, 19, 23), 2, False),
    ((8, 1500, 3, 3), 1, False),
    ((16, 96), 4, False),
    ((3, 320, 7, 7), 32, True),
    ((4, 35, 19, 21), 7, True),
    ((8, 3, 71, 73), 1, True),
    ((2, 128, 8, 8, 8), 32, True),
    ((8, 1500, 3, 3), 1, True),
]


@pytest.mark.parametrize(("shape", "groups", "channels_last"), SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("mean", "addend"), [(0, False), (100, True)])
def test_within_twice_the_error_of_eager(
    activation, device, shape, groups, channels_last, dtype, mean, addend
):
    assert_accurate(
        activation, shape, groups, dtype, device, channels_last=channels_last, mean=mean, addend=addend
    )


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("fused", ACTIVATIONS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_activation(activation, device, channels_last, fused, dtype):
    assert_accurate(activation, (4, 40, 9, 11), 8, dtype, device, fused, channels_last=channels_last)


def test_any_small_shape_with_any_parameters(activation, device):
    sizes = st.tuples(st.integers(1, 5), st.integers(1, 9), st.integers(1, 21), st.integers(3, 30))
    ranks = st.tuples(*[st.integers(0, 2)] * 3)  # Each parameter is absent, (C) or (N, C).

    @settings(max_examples=100)
    @given(sizes, ranks, st.booleans())
    def check(sizes, ranks, channels_last):
        samples, groups, planes, side = sizes
        shape = (samples, groups * planes, side, side + 1)
        x, *_, grad = inputs(shape, torch.float32, device, channels_last)
        parameters = []
        for seed, rank in enumerate(ranks, 5):
            parameters.append(random(shape[2 - rank : 2], device=device, seed=seed) if rank else None)
        expected = from_torch(*widen(x, *parameters, grad), groups, "silu")
        assert_near(from_ops(activation, x, *parameters, grad, groups, "silu"), expected)

    check()


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("side", [7, 32, 150])
def test_planes_that_differ_widely_within_a_group(activation, device, channels_last, side):
    """The sums are taken about a guess at the mean, which an untypical plane or addend must not spoil."""
    x, _, _, addend, grad = inputs((1, 40, side, side), torch.float32, device, channels_last)
    x[:, 0] += 1e3
    x[:, 8, 0, 0] = 1e4
    addend[:, 16] = -1e3
    x[:, 24:32] += 16 * torch.arange(8, device=device)[:, None, None]
    addend[:, 24:32] -= 16 * torch.arange(8, device=device)
    exact = from_torch(*widen(x, None, None, addend, grad), 5)["output"].reshape(5, -1)
    found = from_ops(activation, x, None, None, addend, grad, 5)["output"].reshape(5, -1)
    errors = (found - exact).norm(dim=1) / exact.norm(dim=1) / torch.finfo(torch.float32).eps
    assert (errors.cpu() < torch.tensor([8, 8, 8, 32, 8])).all()  # The fourth group's means are near 100.


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("shape", [(2, 15, 7, 7), (2, 24, 150, 151)], ids=str)
def test_a_nan_or_infinity_spoils_its_own_group_alone(activation, device, channels_last, value, shape):
    x, *_, grad = inputs(shape, torch.float32, device, channels_last)
    expected = from_ops(activation, x, None, None, None, grad, shape[1] // 3, "silu")
    x[1, 0, 0, 0] = value
    for each in expected.values():
        each[1, :3] = torch.nan
    assert_same(from_ops(activation, x, None, None, None, grad, shape[1] // 3, "silu"), expected)


@pytest.mark.parametrize("channels_last", [False, True])
def test_silu_of_large_values(activation, device, channels_last):
    x, weight, *_, grad = inputs((2, 8, 5, 6), torch.float32, device, channels_last)
    bias = torch.tensor([-1e30, -200, -88, -20, 20, 88, 200, 1e30], device=device)
    expected = from_torch(*widen(x, weight, bias, None, grad), 2, "silu")
    assert_near(from_ops(activation, x, weight, bias, None, grad, 2, "silu"), expected)


@pytest.mark.parametrize("channels_last", [False, True])
def test_one_plane_a_group_is_instance_norm(activation, device, channels_last):
    x, weight, bias, addend, grad = inputs((3, 8, 20, 21), torch.float32, device, channels_last)
    found = from_ops(activation, x, weight, bias, addend, grad, 8, "silu")
    assert_same(found["output"], activation.ops.instance_norm_no_grad(x, weight, bias, None, EPS, 3, 0.0))
    assert_same(found["grad_addend"], torch.zeros_like(addend))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("groups", [2, 8])
def test_the_statistics_and_the_operator_without_them(activation, device, channels_last, groups):
    x, weight, bias, addend, _ = inputs((3, 8, 20, 21), torch.float32, device, channels_last)
    arguments = (x, weight, bias, addend, groups, EPS, 3, 0.0)
    output, statistics = activation.ops.group_norm(*arguments)
    assert_same(activation.ops.group_norm_no_grad(*arguments), output)
    moments = torch.var_mean((x + addend[..., None, None]).reshape(3, groups, -1), dim=2, correction=0)
    variance, mean = (each.repeat_interleave(8 // groups, dim=1) for each in moments)
    used, drift = [each.expand_as(mean) for each in (weight, bias)], x.mean(dim=(2, 3)) + addend - mean
    assert_near(statistics, torch.stack([mean - addend, variance, *used, drift]))


@pytest.mark.parametrize("shape", [(0, 4, 10), (2, 0, 10), (2, 4, 0)], ids=str)
def test_empty_input(activation, device, shape):
    found = from_ops(activation, *inputs(shape, torch.float32, device), 2)
    assert found["output"].shape == found["grad_input"].shape == shape
    assert not any(each.any() for each in found.values())


def test_the_operators_check_what_they_would_read(activation, device):
    x, weight, bias, addend, grad = inputs((2, 6, 5), torch.float32, device)
    for groups in (-2, 0, 4, 12):
        with pytest.raises(RuntimeError, match="num_groups must be positive and divide the 6 channels"):
            from_ops(activation, x, weight, bias, addend, grad, groups)
    with pytest.raises(RuntimeError, match=r"addend must have shape \[6\] or \[2, 6\]"):
        from_ops(activation, x, weight, bias, addend[:1], grad, 2)
    statistics = torch.ones(2, 2, 6, device=device)
    with pytest.raises(RuntimeError, match=r"statistics must have shape \[5, 2, 6\]"):
        activation.ops.group_norm_backward(grad, x, None, None, None, statistics, 2, EPS, 0, 0.0, True, True)


@pytest.mark.parametrize("threads", [3, 8])
@pytest.mark.parametrize("channels_last", [False, True])
def test_cpu_threads_share_a_group(activation, threads, channels_last):
    tensors = inputs((1, 6, 231, 233), torch.float32, "cpu", channels_last)
    expected = from_torch(*widen(*tensors), 2, "silu")
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        assert_near(from_ops(activation, *tensors, 2, "silu"), expected)
    finally:
        torch.set_num_threads(before)
