"""Inputs for instance norm, and its errors beside those of eager torch."""

import json
from collections import Counter
from contextlib import contextmanager
from math import ceil

import torch
import torch.nn.functional as F

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
RESULTS = ("output", "grad_input", "grad_weight", "grad_bias")


def random(shape, dtype=torch.float32, device="cpu", *, channels_last=False, seed=0, mean=0.0, deviation=1.0):
    order = (shape[0], *shape[2:], shape[1]) if channels_last else shape
    values = torch.randn(order, generator=torch.Generator(device).manual_seed(seed), device=device)
    values = (values * deviation + mean).to(dtype)
    return values.movedim(-1, 1) if channels_last else values


def eager(x, mean=None, var=None, weight=None, bias=None, *rest, activation=None, negative_slope=0.01):
    """torch's instance norm, with what ours adds to it."""
    if any(each is not None and each.dim() == 2 for each in (weight, bias)):
        flat = [None if each is None else each.expand(x.shape[:2]).flatten() for each in (weight, bias)]
        y = F.instance_norm(x.flatten(0, 1)[None], None, None, *flat, *rest).view(x.shape)
    else:
        y = F.instance_norm(x, mean, var, weight, bias, *rest)
    return activate(y, activation, negative_slope)


def activate(y, activation, negative_slope):
    if activation == "leaky_relu":
        return F.leaky_relu(y, negative_slope)
    return getattr(F, activation)(y) if activation else y


def results(function, x, weight, bias, grad, running=(None, None), training=True, **options):
    """The output, and the gradients of those of x, weight and bias that are given."""
    leaves = [None if each is None else each.detach().requires_grad_() for each in (x, weight, bias)]
    output = function(leaves[0], *running, *leaves[1:], training, **options)
    given = {name: leaf for name, leaf in zip(RESULTS[1:], leaves, strict=True) if leaf is not None}
    grads = torch.autograd.grad(output, list(given.values()), grad)
    return {"output": output.detach(), **dict(zip(given, grads, strict=True))}


def widen(*tensors):
    return [None if each is None else each.double().contiguous() for each in tensors]


def error_ratios(
    function,
    shape,
    dtype,
    device,
    *,
    channels_last=False,
    mean=0.0,
    deviation=1.0,
    parameter_dtype=None,
    training=True,
    **options,
):
    """For each result, its distance from float64 over eager's. Few channels are tried several times."""
    squares = Counter()
    for seed in range(0, 6 * ceil(32 / shape[1]), 6):
        x = random(
            shape, dtype, device, channels_last=channels_last, seed=seed, mean=mean, deviation=deviation
        )
        grad = random(shape, dtype, device, channels_last=channels_last, seed=seed + 1)
        weight, bias, shift, spread = (
            random(shape[1:2], parameter_dtype or dtype, device, seed=seed + index) for index in range(2, 6)
        )
        running = (None, None) if training else (mean + shift * deviation, (spread.abs() + 1) * deviation**2)
        if options.get("activation"):  # At the kink, rounding decides between two right gradients.
            before = eager(*widen(x, *running, weight, bias), training)
            grad.masked_fill_(before.abs() < 0.01, 0)
        exact = results(eager, *widen(x, weight, bias, grad), widen(*running), training, **options)
        ours = results(function, x, weight, bias, grad, running, training, **options)
        theirs = results(eager, x, weight, bias, grad.contiguous(), running, training, **options)
        assert ours["output"].stride() == ours["grad_input"].stride() == x.stride()
        for name in RESULTS:
            assert ours[name].dtype == theirs[name].dtype
            squares["ours", name] += (ours[name] - exact[name]).square().sum().item()
            squares["eager", name] += (theirs[name] - exact[name]).square().sum().item()
    return {name: (squares["ours", name] / max(squares["eager", name], 1e-300)) ** 0.5 for name in RESULTS}


def assert_accurate(*arguments, **options):
    ratios = error_ratios(*arguments, **options)
    assert all(ratio <= 2 for ratio in ratios.values()), f"errors over eager's: {ratios}"


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_near(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_dtype=False, check_device=False)


@contextmanager
def forced(activation, strategy, multiprocessors=0, shared_bytes=0, cut=None):
    """CUDA calls use this strategy, and plan as if the GPU were no larger than this."""
    activation.ops._force_norm_plan(strategy, multiprocessors, shared_bytes)
    try:
        if cut:
            activation.ops._force_norm_cut(*cut)
        yield
    finally:
        activation.ops._force_norm_plan("auto", 0, 0)


def planned(activation, x):
    return json.loads(activation.ops._describe_norm_plan(x, x.shape[1], False))
