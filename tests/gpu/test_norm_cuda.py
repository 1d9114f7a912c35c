"""Every CUDA strategy of instance norm, and what only a GPU has: streams, graphs and very large tensors."""

import gc
from contextlib import ExitStack

import pytest
import torch
import torch.cuda.green_contexts
from support.group_norm import from_ops
from support.norm import (
    DTYPES,
    assert_accurate,
    assert_near,
    assert_same,
    eager,
    forced,
    planned,
    random,
    results,
    widen,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def has_whole_vectors(shape, channels_last):
    return not channels_last or shape[1] % 8 == 0


SMALL = [((5, 33, 2, 3), False), ((5, 33, 7, 7), False), ((3, 32, 16, 16), False), ((3, 33, 31, 33), False)]
LARGE = [
    ((2, 33, 3, 3), False),
    ((2, 33, 181, 183), False),
    ((5, 64, 7, 7), True),
    ((3, 72, 61, 63), True),
    ((1, 32, 191, 193), True),
    ((3, 35, 61, 63), True),
    ((2, 11, 7, 5), True),
    ((2, 131, 23, 29), True),
]
SCALARS = [("scalars", shape, True) for shape in ((37, 11, 2, 3), (5, 64, 7, 7), (2, 35, 21, 23))]
ON_PIPELINE = ("block", "team", "relay")
ON_PATCHES = ("patches", "cluster", "cooperative", "launches")
PLANS = [
    *((strategy, *each) for strategy in ("packed", "registers") for each in SMALL),
    *(("groups", *each) for each in SMALL[:3]),
    ("registers", (2, 33, 125, 127), False),
    *SCALARS,
    *((strategy, *each) for strategy in ON_PIPELINE for each in LARGE if has_whole_vectors(*each)),
    *((strategy, *each) for strategy in ON_PATCHES for each in LARGE),
]
# Multiprocessors and their shared memory. Few make blocks take many rounds, and groups spill from the ring.
CARDS = {
    "this one": (0, 0),
    "half of a smaller one": (47, 100 << 10),
    "tiny": (3, 64 << 10),
    "narrow": (2, 0),
}


@pytest.mark.parametrize(("strategy", "shape", "channels_last"), PLANS, ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("mean", [0, 100])
def test_every_strategy_is_within_twice_the_error_of_eager(
    activation, strategy, shape, channels_last, dtype, mean
):
    with forced(activation, strategy):
        assert_accurate(
            activation.instance_norm, shape, dtype, "cuda", channels_last=channels_last, mean=mean
        )


@pytest.mark.parametrize(("strategy", "shape", "channels_last"), PLANS, ids=str)
@pytest.mark.parametrize("card", CARDS)
def test_every_strategy_on_smaller_cards(activation, strategy, shape, channels_last, card):
    options = {"channels_last": channels_last, "mean": 3}
    with forced(activation, strategy, *CARDS[card]):
        norm = activation.instance_norm
        assert_accurate(norm, shape, torch.float16, "cuda", activation="leaky_relu", **options)
        assert_accurate(norm, shape, torch.float32, "cuda", activation="relu", **options)
        assert_accurate(norm, shape, torch.bfloat16, "cuda", training=False, **options)
        if strategy in (*ON_PATCHES, "groups"):
            assert_accurate(norm, shape, torch.float32, "cuda", activation="silu", **options)


@pytest.mark.parametrize(("strategy", "shape", "channels_last"), PLANS, ids=str)
def test_every_strategy_with_parameters_for_each_sample(activation, strategy, shape, channels_last):
    x, grad = (random(shape, device="cuda", channels_last=channels_last, seed=n) for n in (0, 1))
    weight, bias = random((2, *shape[:2]), device="cuda")
    with forced(activation, strategy, 5):
        found = results(activation.instance_norm, x, weight, bias, grad)
    assert_near(found, results(eager, *widen(x, weight, bias, grad)))


@pytest.mark.parametrize(("strategy", "shape", "channels_last"), PLANS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_every_strategy_keeps_a_nan_in_an_addend_to_its_plane(
    activation, strategy, shape, channels_last, dtype
):
    x, grad = (random(shape, dtype, "cuda", channels_last=channels_last, seed=n) for n in (0, 1))
    weight, bias = random((2, shape[1]), dtype, "cuda")
    addend = random(shape[:2], device="cuda")
    addend[0, 1], addend[-1, -1] = torch.nan, torch.inf
    with forced(activation, strategy):
        found = from_ops(activation, x, weight, bias, addend, grad, shape[1], "leaky_relu")
        clean = from_ops(activation, x, weight, bias, None, grad, shape[1], "leaky_relu")
    is_spoiled = ~addend.isfinite()
    for name, expected in (
        ("output", clean["output"]),
        ("grad_input", clean["grad_input"]),
        ("grad_addend", 0 * addend),
    ):
        assert found[name][is_spoiled].isnan().all()
        assert_same(found[name][~is_spoiled], expected[~is_spoiled])


LIGHT = [
    ((2, 9, 3, 3), False),
    ((1, 4, 181, 183), False),
    ((9, 64, 7, 7), True),
    ((2, 72, 13, 19), True),
    ((1, 32, 61, 63), True),
    ((2, 35, 23, 29), True),
    ((2, 131, 7, 5), True),
]
LIGHT_PLANS = [
    *SCALARS,
    *((strategy, *each) for strategy in ("packed", "registers") for each in SMALL),
    *((strategy, *each) for strategy in ON_PIPELINE for each in LIGHT if has_whole_vectors(*each)),
]


@pytest.mark.parametrize(("strategy", "shape", "channels_last"), LIGHT_PLANS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_every_strategy_repeats_exactly(activation, strategy, shape, channels_last, dtype):
    """Light enough for compute-sanitizer: docs/testing.md has the command."""
    x, grad = (random(shape, dtype, "cuda", channels_last=channels_last, seed=n) for n in (0, 1))
    weight, bias = (random(shape[1:2], dtype, "cuda", seed=n) for n in (2, 3))
    for card in ("this one", "tiny"):
        with forced(activation, strategy, *CARDS[card]):
            first, second = (results(activation.instance_norm, x, weight, bias, grad) for _ in range(2))
        assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_forced_strategy_is_never_replaced_by_another(activation):
    with forced(activation, "registers"), pytest.raises(RuntimeError, match="'registers' cannot serve"):
        activation.instance_norm(random((1, 1, 1 << 20), device="cuda"))
    with pytest.raises(RuntimeError, match="strategy must be auto"):
        activation.ops._force_norm_plan("fastest", 0, 0)


LARGE_INPUTS = [
    ((1, 3, 1080, 1920), False),
    ((16, 64, 128, 128), False),
    ((4, 64, 256, 256), True),
    ((4, 35, 256, 256), True),
]


@pytest.mark.parametrize(("shape", "channels_last"), LARGE_INPUTS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_large_inputs(activation, shape, channels_last, dtype):
    options = {"channels_last": channels_last, "mean": 100, "parameter_dtype": torch.float32}
    assert_accurate(activation.instance_norm, shape, dtype, "cuda", **options)


@pytest.mark.parametrize(("shape", "channels_last"), LARGE_INPUTS, ids=str)
@pytest.mark.parametrize("whole_thread", [False, True], ids=["its stream", "made current"])
def test_a_green_context_with_few_multiprocessors(activation, shape, channels_last, whole_thread):
    x, grad = (random(shape, device="cuda", channels_last=channels_last, seed=n) for n in (0, 1))
    expected = results(activation.instance_norm, x, None, None, grad)
    torch.cuda.synchronize()
    context = torch.cuda.green_contexts.GreenContext.create(num_sms=16, device_id=0)
    with ExitStack() as stack:
        if whole_thread:
            context.set_context()
            stack.callback(context.pop_context)
        else:
            stack.enter_context(torch.cuda.stream(context.Stream()))
        assert_near(results(activation.instance_norm, x, None, None, grad), expected)
        plan = planned(activation, x)
        assert not plan["cooperative"] or plan["blocks"] <= 64
        if not whole_thread:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                replayed = activation.instance_norm(x)
            graph.replay()
            assert_near(replayed, expected["output"])
        torch.cuda.synchronize()


@pytest.mark.parametrize(("shape", "channels_last"), [((1, 3, 2160, 3840), False), ((1, 64, 512, 512), True)])
def test_a_team_that_the_driver_refuses(activation, shape, channels_last):
    """As under a limit of MPS, the GPU has fewer multiprocessors than the plan was made for."""
    x, grad = (random(shape, device="cuda", channels_last=channels_last, seed=n) for n in (0, 1))
    expected = results(activation.instance_norm, x, None, None, grad)
    with forced(activation, "auto", 4096):
        plan = planned(activation, x)
        assert plan["cooperative"]
        assert (
            plan["blocks"] * plan["threads"] > 2048 * torch.cuda.get_device_properties().multi_processor_count
        )
        assert_near(results(activation.instance_norm, x, None, None, grad), expected)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            replayed = activation.instance_norm(x)
    graph.replay()
    assert_near(replayed, expected["output"])


@pytest.mark.parametrize(("shape", "channels_last"), LARGE_INPUTS, ids=str)
def test_extra_memory_is_under_a_hundredth_of_the_input(activation, shape, channels_last):
    x, grad = (random(shape, torch.float16, "cuda", channels_last=channels_last, seed=n) for n in (0, 1))
    weight, bias = random((2, shape[1]), device="cuda")
    gc.collect()  # What earlier tests left must not be freed during the call.
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    results(activation.instance_norm, x, weight, bias, grad)
    extra = torch.cuda.memory_stats()["requested_bytes.all.peak"] - before - 2 * x.nbytes
    assert 0 < extra < x.nbytes / 100


@pytest.mark.parametrize(
    ("tile", "repeats", "channels_last"),
    [
        ((1000, 64, 7, 7), (690, 1, 1, 1), False),
        ((8, 64, 32, 32), (4100, 1, 1, 1), False),
        ((1, 1, 1023, 1025), (1, 2, 2049, 1), False),
        ((1, 16, 256, 256), (2, 1, 2049, 1), True),
        ((1, 3, 511, 513), (1, 1, 2740, 1), True),
        ((1, 1035, 32, 33), (1, 1, 1970, 1), True),
    ],
    ids=str,
)
def test_past_two_billion_elements(activation, tile, repeats, channels_last):
    """A tile repeated has the statistics of the tile, so each copy must give the tile's own results."""
    if torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() < 40 << 30:
        pytest.skip("needs 40 GB")
    x, grad = (
        random(tile, torch.float16, "cuda", channels_last=channels_last, seed=n, mean=5) for n in (0, 1)
    )
    exact, theirs = (
        results(eager, *widen(x, None, None, grad)),
        results(eager, x, None, None, grad.contiguous()),
    )
    order = (0, 2, 3, 1) if channels_last else (0, 1, 2, 3)
    big_x, big_grad = (each.permute(order).repeat([repeats[dim] for dim in order]) for each in (x, grad))
    if channels_last:
        big_x, big_grad = big_x.movedim(-1, 1), big_grad.movedim(-1, 1)
    assert big_x.numel() > 2**31
    for name, found in results(activation.instance_norm, big_x, None, None, big_grad).items():
        samples, channels, rows = tile[:3]
        for copy in (found[:samples, :channels, :rows], found[-samples:, -channels:, -rows:]):
            assert (copy - exact[name]).norm() <= 2 * (theirs[name] - exact[name]).norm()


@pytest.mark.parametrize("shape", [(2, 8, 16, 16), (2, 4, 512, 512)], ids=str)
def test_runs_on_the_current_stream(activation, shape):
    x = random(shape, device="cuda")
    expected, late, stream = activation.instance_norm(x), torch.zeros_like(x), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(20_000_000)
        found = activation.instance_norm(late.copy_(x))
    stream.synchronize()
    assert_same(found, expected)


def test_teams_on_several_streams_do_not_block_one_another(activation):
    x = random((2, 4, 1024, 1024), device="cuda")
    expected, streams, found = activation.instance_norm(x), [torch.cuda.Stream() for _ in range(4)], []
    torch.cuda.synchronize()
    for stream in streams * 10:
        with torch.cuda.stream(stream):
            found.append(activation.instance_norm(x))
    torch.cuda.synchronize()
    assert all(torch.equal(each, expected) for each in found)


@pytest.mark.parametrize(
    ("shape", "channels_last"),
    [((4, 8, 7, 7), False), ((2, 4, 512, 512), False), ((2, 64, 128, 128), True)],
    ids=str,
)
def test_a_cuda_graph_replays_on_new_values(activation, shape, channels_last):
    x, grad = (random(shape, device="cuda", channels_last=channels_last, seed=n) for n in (0, 1))
    weight, bias = random((2, shape[1]), device="cuda")

    def twice(x, *arguments):  # Back to back, the second kernel is placed while the first still runs.
        return activation.instance_norm(activation.instance_norm(x, activation="relu"), *arguments)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = results(twice, x, weight, bias, grad)
    for seed in (2, 3):
        x.copy_(random(shape, device="cuda", seed=seed, mean=seed))
        graph.replay()
        assert_same(found, results(twice, x, weight, bias, grad))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_runs_on_the_device_of_its_input(activation):
    x, grad = (random((2, 4, 512, 512), device="cuda:1", seed=n) for n in (0, 1))
    assert_near(results(activation.instance_norm, x, None, None, grad), results(eager, x, None, None, grad))
    assert torch.cuda.current_device() == 0
