"""Instance norm's results against float64 and eager torch."""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support.norm import DTYPES, assert_accurate, assert_near, assert_same, eager, random, results, widen

SHAPES = [  # With whether they are channels-last.
    ((3, 33, 10), False),
    ((3, 32, 7, 7), False),
    ((2, 32, 32, 32), False),
    ((1, 11, 37, 41, 23), False),
    ((3, 40, 7, 7), True),
    ((2, 35, 19, 21), True),
    ((1, 3, 171, 173), True),
    ((2, 32, 8, 8, 8), True),
]


@pytest.mark.parametrize(("shape", "channels_last"), SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("mean", [0, 100])
def test_within_twice_the_error_of_eager(activation, device, shape, channels_last, dtype, mean):
    assert_accurate(activation.instance_norm, shape, dtype, device, channels_last=channels_last, mean=mean)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"activation": "relu"},
        {"activation": "leaky_relu", "negative_slope": 0.2},
        {"activation": "leaky_relu", "negative_slope": -3.0},
        {"parameter_dtype": torch.float32},
        {"training": False},
        {"training": False, "activation": "relu", "parameter_dtype": torch.float32},
    ],
    ids=str,
)
def test_options(activation, device, channels_last, dtype, options):
    assert_accurate(
        activation.instance_norm, (3, 40, 9, 11), dtype, device, channels_last=channels_last, **options
    )


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("weight_shape", [None, (8,), (3, 8)], ids=str)
@pytest.mark.parametrize("bias_shape", [None, (8,), (3, 8)], ids=str)
def test_each_parameter_is_absent_shared_or_per_sample(
    activation, device, channels_last, weight_shape, bias_shape
):
    x, grad = (random((3, 8, 5, 6), device=device, channels_last=channels_last, seed=n) for n in (0, 1))
    weight, bias = (shape and random(shape, device=device, seed=2) for shape in (weight_shape, bias_shape))
    # On CUDA, torch's own backward fails with a bias and no weight.
    on_cpu = [None if each is None else each.cpu() for each in (x, weight, bias, grad)]
    expected = results(eager, *widen(*on_cpu), activation="leaky_relu")
    assert_near(results(activation.instance_norm, x, weight, bias, grad, activation="leaky_relu"), expected)


def test_any_small_shape(activation, device):
    @settings(max_examples=60)
    @given(st.integers(1, 5), st.integers(1, 70), st.integers(2, 40), st.integers(2, 40), st.booleans())
    def check(samples, channels, height, width, channels_last):
        shape = (samples, channels, height, width)
        x, grad = (random(shape, device=device, channels_last=channels_last, seed=n) for n in (0, 1))
        weight, bias = random((2, channels), device=device)
        expected = results(eager, *widen(x, weight, bias, grad))
        assert_near(results(activation.instance_norm, x, weight, bias, grad), expected)

    check()


@pytest.mark.parametrize("size", [2, 4096, 300_000])
def test_half_values_whose_squares_overflow_half(activation, device, size):
    signs = torch.tensor([1, -1], dtype=torch.float16, device=device).repeat(1, 2, size // 2)
    assert_same(activation.instance_norm(512 * signs), signs)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("side", [48, 512])
def test_little_noise_on_a_large_mean(activation, device, channels_last, side):
    shape, noise = (1, 8, side, side), {"channels_last": channels_last, "mean": 100, "deviation": 0.01}
    y = activation.instance_norm(random(shape, device=device, **noise), eps=1e-5)
    assert y.std().item() == pytest.approx(0.953, abs=0.003)
    assert_accurate(activation.instance_norm, shape, torch.float32, device, **noise)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("side", [7, 32, 300])
def test_outliers_and_gradients_across_the_plane(activation, device, channels_last, side):
    """The sums are taken about a guess at the mean, which an untypical element must not spoil."""
    x = random((1, 8, side, side), device=device, channels_last=channels_last)
    x[:, 0, 0, 0] = 1e4
    x[:, 1, -1, -1] = -1e4
    x[:, 2, 0] += 300
    x[:, 3, :, 0] += 300
    x[:, 4] += torch.linspace(0, 1000, side, device=device)[:, None]
    x[:, 5] = x[:, 5] > 1
    exact = F.instance_norm(x.double())
    errors = (activation.instance_norm(x) - exact).norm(dim=(2, 3)) / exact.norm(dim=(2, 3))
    assert errors.max() < 4 * torch.finfo(torch.float32).eps


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("eps", [1e-5, 0.0])
@pytest.mark.parametrize("side", [7, 32, 300])
def test_a_constant_plane_gives_the_bias(activation, device, channels_last, eps, side):
    x = random((2, 4, side, side), device=device, channels_last=channels_last).fill_(12345.678)
    bias = random((4,), device=device)
    assert_same(activation.instance_norm(x, bias=bias, eps=eps), bias[:, None, None].expand_as(x))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("shape", [(2, 5, 7, 7), (2, 24, 150, 150)], ids=str)
def test_a_nan_or_infinity_spoils_its_own_plane_alone(activation, device, channels_last, value, shape):
    x, grad = (random(shape, device=device, channels_last=channels_last, seed=n) for n in (0, 1))
    expected = results(activation.instance_norm, x, None, None, grad, activation="relu")
    x[1, 0, 0, 0] = value
    for each in expected.values():
        each[1, 0] = torch.nan
    assert_same(results(activation.instance_norm, x, None, None, grad, activation="relu"), expected)


def test_running_variance_is_unbiased_and_has_no_eps(activation, device):
    mean, variance = torch.zeros(1, device=device), torch.ones(1, device=device)
    activation.instance_norm(torch.tensor([[[0.0, 2.0]]], device=device), mean, variance, momentum=1, eps=0.5)
    assert (mean.item(), variance.item()) == (1, 2)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.float64], ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
def test_running_statistics_follow_those_of_torch(activation, device, dtype, channels_last):
    ours = [torch.zeros(6, dtype=dtype, device=device), torch.ones(6, dtype=dtype, device=device)]
    theirs = [each.clone() for each in ours]
    for seed in range(3):
        x = random((4, 6, 3, 5), dtype, device, channels_last=channels_last, seed=seed, mean=2, deviation=3)
        activation.instance_norm(x.requires_grad_(), *ours, momentum=0.3)
        F.instance_norm(x, *theirs, momentum=0.3)
    torch.testing.assert_close(ours, theirs, rtol=8 * torch.finfo(dtype).eps, atol=0)
    before = [each.clone() for each in ours]
    activation.instance_norm(x, *ours, use_input_stats=False)
    assert_same(ours, before)
    assert not any(each.requires_grad for each in ours)


@pytest.mark.parametrize("channels_last", [False, True])
def test_results_repeat_exactly(activation, device, channels_last):
    x, grad = (random((3, 8, 200, 200), device=device, channels_last=channels_last, seed=n) for n in (0, 1))
    weight, bias = random((2, 8), device=device)
    first = results(activation.instance_norm, x, weight, bias, grad)
    for _ in range(3):
        assert_same(results(activation.instance_norm, x, weight, bias, grad), first)


@pytest.mark.parametrize("threads", [1, 3, 8])
@pytest.mark.parametrize(("shape", "channels_last"), [((1, 4, 331, 333), False), ((4, 7, 231, 233), True)])
def test_cpu_threads_share_the_groups_that_are_left_over(activation, threads, shape, channels_last):
    x, grad = (random(shape, channels_last=channels_last, seed=n) for n in (0, 1))
    weight, bias = random((2, shape[1]))
    expected = results(eager, *widen(x, weight, bias, grad))
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        assert_near(results(activation.instance_norm, x, weight, bias, grad), expected)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("capability", ["avx2", "default"])
def test_cpus_with_narrower_vectors(activation_build, capability):
    script = """if True:
        import sys, pathlib, kernels
        from support.norm import DTYPES, assert_accurate
        norm = kernels.get_local_kernel(pathlib.Path(sys.argv[1])).instance_norm
        for dtype in DTYPES:
            for shape, last in (((2, 32, 9, 11), False), ((2, 35, 9, 11), True), ((2, 11, 9, 11), True)):
                assert_accurate(norm, shape, dtype, "cpu", channels_last=last, activation="leaky_relu")
    """
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability, "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, "-c", script, activation_build], env=environment, check=True)
