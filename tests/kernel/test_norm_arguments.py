"""Instance norm on views, empty tensors and bad arguments."""

import re

import pytest
import torch
import torch.nn.functional as F
from support.norm import DTYPES, assert_near, assert_same, eager, random, results

VIEWS = {
    "chunked": lambda x: x.chunk(2, dim=1)[1],
    "transposed": lambda x: x.transpose(2, 3),
    "sliced": lambda x: x[:, :, 1:, ::2],
    "later samples": lambda x: x[1:],
    "expanded": lambda x: x[:1].expand_as(x),
    "one element into its storage": lambda x: x.flatten()[1:505].view(2, 4, 7, 9),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_view_gives_the_same_as_its_copy(activation, device, dtype, view):
    x, grad = (VIEWS[view](random((3, 6, 7, 9), dtype, device, seed=n)) for n in (0, 1))
    weight, bias = random((x.shape[1] + 1, 2), dtype, device)[1:].T
    copies = [each.clone(memory_format=torch.contiguous_format) for each in (x, weight, bias, grad)]
    assert_same(
        results(activation.instance_norm, x, weight, bias, grad), results(activation.instance_norm, *copies)
    )


def test_some_channels_of_a_channels_last_tensor_stay_channels_last(activation, device):
    x = random((2, 16, 5, 6), device=device, channels_last=True)[:, :8]
    y = activation.instance_norm(x)
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert_near(y, F.instance_norm(x))


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_gradient_in_any_layout(activation, device, channels_last):
    x = random((2, 8, 5, 6), device=device, channels_last=channels_last)
    other = random(x.shape, device=device, channels_last=not channels_last, seed=1)
    for grad in (other, other[:1, :, :1].expand_as(x)):
        expected = results(activation.instance_norm, x, None, None, torch.empty_like(x).copy_(grad))
        assert_same(results(activation.instance_norm, x, None, None, grad), expected)


def test_channels_last_is_kept_and_not_copied(activation, device):
    x, grad = (random((2, 32, 8, 8, 8), device=device, channels_last=True, seed=n) for n in (0, 1))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        found = results(activation.instance_norm, x, None, None, grad)
    names = {event.name.rpartition("::")[2] for event in profile.events()}
    assert "instance_norm_backward" in names
    assert not names & {"copy_", "clone", "contiguous"}
    assert all(each.is_contiguous(memory_format=torch.channels_last_3d) for each in found.values())


@pytest.mark.parametrize("shape", [(0, 3, 10), (2, 0, 10), (2, 3, 0), (0, 3, 4, 4)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_empty_input(activation, device, shape, dtype):
    x, parameter = random(shape, dtype, device), torch.ones(shape[1], dtype=dtype, device=device)
    running = parameter.clone(), parameter.clone()
    found = results(activation.instance_norm, x, parameter, parameter, x, running)
    assert found["output"].shape == found["grad_input"].shape == shape
    assert_same([found["grad_weight"], found["grad_bias"]], [0 * parameter] * 2)
    assert_same(running, (parameter, parameter))
    x = random((2, 3, 10), device=device)
    assert_near(activation.instance_norm(x), F.instance_norm(x))


@pytest.mark.parametrize("shape", [(1, 3, 1, 1), (2, 3, 1, 1), (2, 3)], ids=str)
def test_a_plane_of_one_element_fails_as_in_torch_unless_evaluating(activation, device, shape):
    x = random(shape, device=device)
    with pytest.raises(ValueError) as theirs:
        F.instance_norm(x)
    with pytest.raises(ValueError, match=f"^{re.escape(str(theirs.value))}$"):
        activation.instance_norm(x)
    weight, bias, *running = random((4, 3), device=device).abs()
    arguments = (x, weight, bias, x, running, False)
    assert_near(results(activation.instance_norm, *arguments), results(eager, *arguments))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weight": (4,)}, r"weight must have shape \[3\] or \[2, 3\], not \[4\]"),
        ({"bias": (3, 2)}, r"bias must have shape \[3\] or \[2, 3\], not \[3, 2\]"),
        ({"running_mean": (3,)}, "running_mean and running_var go together"),
        ({"running_mean": (3,), "running_var": (2, 3)}, r"running_var must have shape \[3\], not \[2, 3\]"),
        ({"use_input_stats": False}, "use_input_stats=False needs them"),
        ({"activation": "gelu"}, "activation must be None, .* not 'gelu'"),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(activation, device, dtype, arguments, message):
    arguments = {
        name: random(value, dtype, device) if isinstance(value, tuple) else value
        for name, value in arguments.items()
    }
    with pytest.raises((RuntimeError, ValueError), match=message):
        activation.instance_norm(random((2, 3, 5), dtype, device), **arguments)


def test_a_bad_type_or_device_is_named(activation, device):
    x = random((2, 3, 5), device=device)
    with pytest.raises(RuntimeError, match="input must be float32, float16 or bfloat16"):
        activation.instance_norm(x.int())
    with pytest.raises(RuntimeError, match="weight must be float32, float16 or bfloat16"):
        activation.instance_norm(x, weight=torch.ones(3, dtype=torch.int64, device=device))
    with pytest.raises(RuntimeError, match=f"bias must be on {device}"):
        activation.instance_norm(x, bias=torch.ones(3, device="meta" if device == "cpu" else "cpu"))


def test_the_raw_ops_check_what_they_would_read(activation, device):
    x, statistics = random((2, 3, 5), device=device), torch.ones(4, 2, 3, device=device)
    backward, options = activation.ops.instance_norm_backward, (1e-5, 0, 0.0, False)
    with pytest.raises(RuntimeError, match="grad must have shape"):
        backward(x[:1], x, None, None, statistics, *options)
    with pytest.raises(RuntimeError, match="grad must have the dtype of input"):
        backward(x.half(), x, None, None, statistics, *options)
    with pytest.raises(RuntimeError, match="statistics must have shape"):
        backward(x, x, None, None, statistics[:, :1], *options)
    with pytest.raises(RuntimeError, match="statistics must be float32"):
        backward(x, x, None, None, statistics.half(), *options)
    with pytest.raises(RuntimeError, match=r"input must have shape \(N, C, ...\)"):
        activation.ops.instance_norm(x.flatten(), None, None, None, 1e-5, 0, 0.0)
