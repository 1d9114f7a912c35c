"""Group norm with each way for blocks to meet, on smaller cards, and on the shapes of real models."""

import pytest
import torch
from support.group_norm import assert_accurate, from_ops, from_torch, inputs
from support.norm import DTYPES, assert_near, assert_same, forced, widen

STRATEGIES = ("patches", "cluster", "cooperative", "launches")
SHAPES = [  # With the groups, and whether they are channels-last.
    ((8, 12, 3, 3), 4, False),
    ((2, 64, 61, 63), 16, False),
    ((8, 600, 5, 7), 1, False),
    ((9, 12, 5, 3), 4, True),
    ((2, 320, 23, 29), 32, True),
    ((5, 35, 61, 63), 7, True),
    ((3, 231, 13, 19), 11, True),
    ((8, 1203, 5, 7), 1, True),
]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("shape", "groups", "channels_last"), SHAPES, ids=str)
@pytest.mark.parametrize("card", [(0, 0), (47, 100 << 10), (3, 64 << 10)], ids=str)
def test_every_strategy_on_every_card(activation, strategy, shape, groups, channels_last, card):
    with forced(activation, strategy, *card):
        for dtype in DTYPES:
            assert_accurate(activation, shape, groups, dtype, "cuda", channels_last=channels_last, mean=3)


SMALL_PLANES = [  # With the groups. Planes of whole vectors come first, and then others.
    ((3, 33, 8, 8), 11),
    ((2, 1280, 8, 8), 32),
    ((37, 14, 2, 4), 7),
    ((5, 24, 10, 12), 8),
    ((3, 12, 16, 32), 4),
    ((9, 300, 4, 4), 1),
    ((5, 33, 7, 7), 11),
    ((3, 320, 7, 7), 32),
    ((33, 12, 1, 3), 4),
    ((5, 22, 6, 7), 11),
    ((3, 18, 21, 23), 9),
]


@pytest.mark.parametrize(("shape", "groups"), SMALL_PLANES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("mean", [0, 100])
def test_whole_groups_in_a_block(activation, shape, groups, dtype, mean):
    with forced(activation, "groups"):
        for function, addend in (("silu", True), ("leaky_relu", True), (None, False)):
            assert_accurate(activation, shape, groups, dtype, "cuda", function, mean=mean, addend=addend)


@pytest.mark.parametrize(("shape", "groups"), SMALL_PLANES, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_a_block_of_whole_groups_repeats_exactly(activation, shape, groups, dtype):
    tensors = inputs(shape, dtype, "cuda")
    with forced(activation, "groups"):
        first, second = (from_ops(activation, *tensors, groups, "silu") for _ in range(2))
    assert_same(first, second)


LIGHT = [
    ((3, 12, 3, 3), 4, False),
    ((1, 4, 181, 183), 2, False),
    ((1, 600, 3, 3), 1, False),
    ((9, 3, 5, 3), 3, True),
    ((1, 35, 61, 63), 7, True),
    ((2, 231, 13, 19), 11, True),
    ((1, 1203, 3, 3), 1, True),
]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("shape", "groups", "channels_last"), LIGHT, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_every_strategy_repeats_exactly(activation, strategy, shape, groups, channels_last, dtype):
    """Light enough for compute-sanitizer: docs/testing.md has the command."""
    x, weight, bias, addend, grad = inputs(shape, dtype, "cuda", channels_last)
    arguments = (activation, x, weight, bias, addend[0], grad, groups, "silu")
    for card in ((0, 0), (3, 64 << 10)):
        with forced(activation, strategy, *card):
            first, second = from_ops(*arguments), from_ops(*arguments)
        assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("shape", [(2, 320, 128, 128), (2, 1280, 32, 32), (1, 128, 512, 512)], ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_shapes_of_diffusion_models(activation, shape, channels_last, dtype):
    assert_accurate(activation, shape, 32, dtype, "cuda", channels_last=channels_last, mean=3)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_gradient_near_the_largest_float16_stays_finite(activation, channels_last):
    """Loss scaling seeks that range, and the backward keeps a float16 product on the chip."""
    x, weight, bias, addend, grad = inputs((2, 8, 32, 32), torch.float16, "cuda", channels_last)
    arguments = (x, torch.full_like(weight, 0.25), torch.full_like(bias, 3), addend, grad.sign() * 50_000)
    found = from_ops(activation, *arguments, 2, "silu")["grad_input"]
    exact = from_torch(*widen(*arguments), 2, "silu")["grad_input"]
    assert (found - exact).norm() < 1e-3 * exact.norm()


@pytest.mark.parametrize("channels_last", [False, True])
def test_past_two_billion_elements(activation, channels_last):
    """A tile repeated has the statistics of the tile, so each copy must give the tile's own results."""
    if torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() < 24 << 30:
        pytest.skip("needs 24 GB")
    x, weight, bias, addend, grad = inputs((1, 16, 256, 256), torch.float16, "cuda", channels_last)
    exact = from_torch(*widen(x, weight, bias, addend, grad), 2, "silu")
    if channels_last:
        x, grad = (each.movedim(1, -1).repeat(1, 2049, 1, 1).movedim(-1, 1) for each in (x, grad))
    else:
        x, grad = (each.repeat(1, 1, 2049, 1) for each in (x, grad))
    found = from_ops(activation, x, weight, bias, addend, grad, 2, "silu")
    for name in ("output", "grad_input"):
        for copy in (found[name][:, :, :256], found[name][:, :, -256:]):
            assert (copy - exact[name]).norm() < 1e-3 * exact[name].norm()


@pytest.mark.parametrize("side", [7, 8])
def test_small_planes_past_two_billion_elements(activation, side):
    if torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() < 24 << 30:
        pytest.skip("needs 24 GB")
    x, weight, bias, _, grad = inputs((5, 512, side, side), torch.float16, "cuda")
    exact = from_torch(*widen(x, weight, bias, None, grad), 32, "silu")
    x, grad = (each.repeat(2**31 // x.numel() + 2, 1, 1, 1) for each in (x, grad))
    with forced(activation, "groups"):
        found = from_ops(activation, x, weight, bias, None, grad, 32, "silu")
    for name in ("output", "grad_input"):
        for copy in (found[name][:5], found[name][-5:]):
            assert (copy - exact[name]).norm() < 1e-3 * exact[name].norm()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_cuda_graph_replays_on_new_values(activation, strategy):
    x, *rest = inputs((2, 64, 48, 48), torch.float32, "cuda", channels_last=True)
    graph = torch.cuda.CUDAGraph()
    with forced(activation, strategy):
        with torch.cuda.graph(graph):
            found = from_ops(activation, x, *rest, 8, "silu")
        for _ in range(2):
            x.normal_()
            graph.replay()
            assert_same(found, from_ops(activation, x, *rest, 8, "silu"))
    assert_near(found["grad_input"], from_torch(*widen(x, *rest), 8, "silu")["grad_input"])
