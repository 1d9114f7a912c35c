"""Who else follows torch's calls: compilers, tracers, transforms, modes and checkpoints."""

import dis
import inspect
from functools import cache
from typing import Any

import torch
from torch import _C, is_grad_enabled
from torch._C import _are_functorch_transforms_active, _is_tracing
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.utils._device import DeviceContext


def is_watched() -> bool:
    """Whether a tracer or a transform follows the calls, so that `requires_grad` does not tell all."""
    is_traced = is_compiling() or _C._get_tracing_state() is not None
    return is_traced or _are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_onnx_tracing() -> bool:
    return (is_compiling() or _is_tracing()) and torch.onnx.is_in_onnx_export()


def can_replace() -> bool:
    """Whether our operators may stand in for torch's.

    A checkpoint rules that out, because it matches the tensors that its two passes save by their order.
    """
    if is_dynamo_compiling() or _C._get_tracing_state() or _are_functorch_transforms_active():
        return False
    if forward_ad._current_level >= 0 or (_C._len_torch_function_stack() and has_function_mode()):
        return False
    for place in range(_C._len_torch_dispatch_stack()):
        mode: Any = type(_C._get_dispatch_stack_at(place))
        if not _only_counts(mode):
            return False
    hooks = _C._autograd._top_saved_tensors_default_hooks(True) if is_grad_enabled() else None
    return hooks is None or "checkpoint" not in f"{hooks[0]} {getattr(hooks[0], '__module__', '')}".lower()


def has_function_mode() -> bool:
    """Whether a TorchFunctionMode expects torch's functions. That of a default device does not."""
    modes = _C._len_torch_function_stack()
    return modes > 1 or (modes == 1 and type(_C._get_function_stack_at(0)) is not DeviceContext)


@cache
def _only_counts(mode: Any) -> bool:
    """Whether a dispatch mode ends in `return op(*args, **kwargs)`, and otherwise never sees a tensor."""
    code = getattr(inspect.unwrap(mode.__torch_dispatch__), "__code__", None)
    if code is None or code.co_argcount != 5 or code.co_cellvars:
        return False
    _, op, _, args, kwargs = code.co_varnames[:5]
    steps = list(dis.get_instructions(code))
    uses: list[str] = []
    for place, step in enumerate(steps):
        names = [step.argval] if isinstance(step.argval, str) else step.argval
        uses += names if "FAST" in step.opname else []
        if "STORE_FAST" in step.opname and op in names:
            return False
        if "RETURN" in step.opname and steps[place - 1].opname != "CALL_FUNCTION_EX":
            return False
    return uses[-3:] == [op, args, kwargs] and uses.count(args) == 1
