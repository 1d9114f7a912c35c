"""The cuts that a forced strategy does not take by itself, and those that the planner chooses."""

from random import Random

import pytest
import torch
from support import group_norm, norm
from support.norm import DTYPES, forced, planned, random, results

# Each with its cut: strip_bytes, threads, accesses, resident, team, rounds and flat.
ON_PATCHES = [
    ("patches", (64, 128, 4, 4, 1, 1, True)),
    ("cluster", (64, 128, 4, 4, 8, 1, True)),
    ("cooperative", (64, 224, 2, 2, 4, 1, True)),
    ("launches", (64, 256, 2, 2, 4, 1, True)),
    ("cooperative", (128, 480, 2, 1, 3, 1, False)),  # It has room for a warp that sees to the barrier.
]
RAGGED = [((3, 231, 13, 19), 11), ((5, 105, 31, 33), 21)]
# The lanes, the blocks in a cluster, and the shape.
ON_SCALARS = [
    (3, 1, (5, 3, 31, 33)),
    (7, 8, (2, 7, 61, 63)),
    (5, 2, (7, 3, 9, 11)),
    (35, 4, (2, 35, 23, 29)),
    (32, 8, (3, 45, 3, 3)),
    (106, 1, (3, 106, 1, 3)),
]


def forced_scalars(activation, lanes, members, dtype):
    return forced(activation, "scalars", cut=(lanes * dtype.itemsize, 512, 16, 1, members, 1))


@pytest.mark.parametrize(("strategy", "cut"), ON_PATCHES, ids=str)
@pytest.mark.parametrize(("shape", "groups"), RAGGED, ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("multiprocessors", [0, 4])
def test_cuts_into_patches(activation, strategy, cut, shape, groups, dtype, multiprocessors):
    options = {"channels_last": True, "mean": 3}
    with forced(activation, strategy, multiprocessors, cut=cut):
        assert planned(activation, random(shape, dtype, "cuda", **options))["flat"] == cut[-1]
        group_norm.assert_accurate(activation, shape, groups, dtype, "cuda", **options)
        norm.assert_accurate(activation.instance_norm, shape, dtype, "cuda", activation="relu", **options)
        norm.assert_accurate(activation.instance_norm, shape, dtype, "cuda", training=False, **options)


@pytest.mark.parametrize(("lanes", "members", "shape"), ON_SCALARS, ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("training", [True, False])
def test_any_lanes_of_scalars_in_any_cluster(activation, lanes, members, shape, dtype, training):
    if members > 1 and torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs clusters")
    options = {"channels_last": True, "mean": 100, "training": training}
    with forced_scalars(activation, lanes, members, dtype):
        norm.assert_accurate(activation.instance_norm, shape, dtype, "cuda", **options)


@pytest.mark.parametrize("threads", [64, 256])
@pytest.mark.parametrize("accesses", [1, 2, 8])
@pytest.mark.parametrize("shape", [(7, 15, 7, 7), (7, 15, 8, 11), (7, 15, 16, 31)], ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_cuts_into_whole_groups(activation, threads, accesses, shape, dtype):
    with forced(activation, "groups", cut=(32, threads, accesses, 1, 1, 1)):
        group_norm.assert_accurate(activation, shape, 5, dtype, "cuda", mean=3)


@pytest.mark.parametrize(("strategy", "cut"), ON_PATCHES, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_a_cut_into_patches_repeats_exactly(activation, strategy, cut, dtype):
    """This and the next are light enough for compute-sanitizer."""
    tensors = group_norm.inputs((3, 105, 13, 19), dtype, "cuda", channels_last=True)
    with forced(activation, strategy, 4, cut=cut):
        first, second = (group_norm.from_ops(activation, *tensors, 21, "silu") for _ in range(2))
    norm.assert_same(first, second)


@pytest.mark.parametrize(("lanes", "members", "shape"), ON_SCALARS, ids=str)
def test_a_cut_into_scalars_repeats_exactly(activation, lanes, members, shape):
    if members > 1 and torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs clusters")
    x, grad = (random(shape, torch.float16, "cuda", channels_last=True, seed=n) for n in (0, 1))
    with forced_scalars(activation, lanes, members, torch.float16):
        first, second = (results(activation.instance_norm, x, None, None, grad) for _ in range(2))
    norm.assert_same(first, second)


@pytest.mark.parametrize("seed", range(10))
def test_the_planners_own_choice_on_random_shapes(activation, seed):
    generator = Random(seed)
    for _ in range(50):
        planes = generator.choice([1, 1, round(100 ** generator.random())])
        groups = round((3000 / planes) ** generator.random())
        elements = round(10 ** generator.uniform(3, 7.5))
        size = 16 + round((elements / (groups * planes)) ** generator.random())
        shape = (max(elements // (groups * planes * size), 1), groups * planes, 1, size)
        dtype, activation_name = generator.choice(DTYPES), generator.choice([None, None, "silu"])
        tensors = group_norm.inputs(shape, dtype, "cuda", generator.random() < 0.7, addend=planes > 1)
        exact = group_norm.from_torch(*norm.widen(*tensors), groups, activation_name)
        for name, found in group_norm.from_ops(activation, *tensors, groups, activation_name).items():
            error = (found - exact[name]).abs().max() / exact[name].abs().max()
            assert error < max(torch.finfo(dtype).eps * 2, 1e-3), (name, shape, groups, dtype)
