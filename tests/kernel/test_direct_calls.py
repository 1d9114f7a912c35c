"""Calls that skip torch's dispatcher, and those that must not."""

import gc
import sys
import weakref

import pytest
import torch
import torch.nn.functional as F
from support.activations import fused_at_every_size  # noqa: F401
from support.norm import assert_near, random

CALLS = {
    "activate": (lambda kernel, x: kernel.silu(x), F.silu),
    "gated_activation": (lambda kernel, x: kernel.gated_activation(x, x), lambda x: F.silu(x) * x),
    "group_norm": (lambda kernel, x: kernel.group_norm(x, 2), lambda x: F.group_norm(x, 2)),
    "instance_norm": (lambda kernel, x: kernel.instance_norm(x), F.instance_norm),
}


@pytest.mark.parametrize("name", CALLS)
def test_plain_tensors_skip_the_dispatcher_unless_a_profiler_listens(activation, device, name):
    def dispatched():
        x, names = random((2, 4, 6), device=device), []
        sys.setprofile(
            lambda frame, event, _: names.append(frame.f_code.co_name) if event == "call" else None
        )
        try:
            CALLS[name][0](activation, x)
            with torch.autograd.set_multithreading_enabled(False):
                CALLS[name][0](activation, x.requires_grad_()).sum().backward()
        finally:
            sys.setprofile(None)
        return names.count("untracked")

    assert dispatched() == 0
    with torch.autograd.profiler.profile() as profile:
        assert dispatched() == 3
    assert any(each.name.endswith(f"::{name}_backward") for each in profile.function_events)


@pytest.mark.parametrize("name", CALLS)
def test_tensors_whose_memory_does_not_hold_their_values(activation, device, capfd, name):
    ours, eager = CALLS[name]
    x, rows = random((2, 4, 6), device=device).requires_grad_(), random((3, 2, 4, 6), device=device, seed=1)
    y, expected = ours(activation, x), eager(x)

    def gradient(y, grad, **options):
        return torch.autograd.grad(y, x, grad, retain_graph=True, **options)[0].clone()

    assert_near(ours(activation, torch._neg_view(x)), eager(-x))
    assert_near(gradient(y, torch._neg_view(rows[0])), gradient(expected, -rows[0]))
    assert not gradient(y, torch._efficientzerotensor(x.shape, device=device)).any()
    assert_near(*(gradient(each, rows, is_grads_batched=True) for each in (y, expected)))
    assert "aoti_torch" not in capfd.readouterr().err


@pytest.mark.parametrize("name", CALLS)
def test_a_call_keeps_no_tensor_alive(activation, device, name):
    gc.disable()
    try:
        x = random((2, 4, 6), device=device).requires_grad_()
        y = CALLS[name][0](activation, x)
        y.sum().backward()
        memory = [weakref.ref(each.untyped_storage()) for each in (x, y, x.grad)]
        assert all(each() is not None for each in memory)
        del x, y
        assert all(each() is None for each in memory)
    finally:
        gc.enable()
