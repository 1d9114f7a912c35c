"""Joins an operator to the rest of torch, so that no way of reaching it can lose a gradient.

Each operator has a twin in torch's own operations, which has every derivative. The dispatcher takes the twin
whenever the kernel cannot do what is asked of it. A call from our own functions skips that detour through
Python when it can see that nothing is asked.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import is_grad_enabled
from torch._C import _any_requires_grad, _are_functorch_transforms_active, _is_tracing
from torch._C import _AutoDispatchBelowAutograd as below_autograd
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling, is_exporting

from ._ops import add_op_namespace_prefix, ops
from ._plain import COMPILED
from ._tensors import is_foreign, is_ordinary, is_wide

_NAMESPACE = add_op_namespace_prefix("").rstrip(":")
_library = torch.library.Library(_NAMESPACE, "FRAGMENT")


def is_watched() -> bool:
    """Whether a tracer or a transform follows the calls, so that `requires_grad` does not tell all."""
    return (
        is_compiling()
        or _is_tracing()
        or _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def is_leaving_python() -> bool:
    """Whether the calls are being recorded as a program that may run where this kernel is not loaded."""
    if is_dynamo_compiling():
        return is_exporting()
    return is_exporting() or _is_tracing() or _is_make_fx_tracing()


def is_onnx_tracing() -> bool:
    return (is_compiling() or _is_tracing()) and torch.onnx.is_in_onnx_export()


def _is_make_fx_tracing() -> bool:
    if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None:
        return True
    return torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch)


class Operator:
    """One operator. `schema` is the binary's, `plain` is the twin, and `fake` gives the result's shape."""

    def __init__(self, schema: str, plain: Callable[..., Any], fake: Callable[..., Any]) -> None:
        self.name = schema.partition("(")[0]
        self.plain = plain
        # What a call with a tracked argument runs.
        self.differentiable = plain
        if not COMPILED:
            _library.define(schema)
        self.op = getattr(ops, self.name).default
        # Without its Python wrapper, which takes a quarter of a small call's time.
        self.bare = self.op.op

        # Every device that the binary has no kernel for.
        _library.impl(self.name, plain, "CompositeExplicitAutograd")
        # vmap, grad, jvp and functionalize all enter through this key.
        _library.impl(self.name, plain, "FuncTorchDynamicLayerFrontMode")
        _library.impl(self.name, self._autograd, "Autograd")
        torch.library.register_fake(add_op_namespace_prefix(self.name), fake, lib=_library)

    def fuse_backward(self, save: Callable[..., None], backward: Any, whole: Operator | None = None) -> None:
        """Differentiates with `backward(ctx, *grads)`, after `save(ctx, arguments, result)`.

        With `whole`, this operator gives only the first of that one's results, which are all there to save.
        """
        bare = (whole or self).bare

        def forward(ctx: Any, *arguments: Any) -> Any:
            guard = below_autograd()
            try:
                result = bare(*arguments)
            finally:
                del guard
            save(ctx, arguments, result)
            if whole is not None:
                return result[0]
            if type(result) is tuple:  # The second result is a norm's statistics.
                ctx.mark_non_differentiable(result[1])
                ctx.set_materialize_grads(False)  # Or a kernel would fill in zeros for them.
            return result

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(f"{_NAMESPACE}_{self.name}_", (torch.autograd.Function,), methods)
        self.differentiable = function.apply

    def run(self, *arguments: Any) -> Any:
        """For ordinary tensors."""
        return self.dispatch(*arguments) if is_watched() else self.run_unwatched(*arguments)

    def run_unwatched(self, *arguments: Any) -> Any:
        if is_grad_enabled() and _any_requires_grad(*arguments):
            return self.differentiable(*arguments)
        guard = below_autograd()  # It acts until it is deleted. A `with` would take twice as long.
        try:
            return self.bare(*arguments)
        finally:
            del guard

    def dispatch(self, *arguments: Any) -> Any:
        """The whole way through the dispatcher, where tracers and tensor subclasses see the operator."""
        if is_onnx_tracing():
            return self.plain(*arguments)
        return self.op(*arguments)

    def _autograd(self, *arguments: Any) -> Any:
        first = arguments[0]
        if forward_ad._current_level >= 0 or (
            not is_ordinary(first) and (is_foreign(first) or is_wide(first))
        ):
            return self.plain(*arguments)
        if is_grad_enabled() and _any_requires_grad(*arguments):
            return self.differentiable(*arguments)
        return self.untracked(*arguments)

    def untracked(self, *arguments: Any) -> Any:
        with below_autograd():
            return self.bare(*arguments)
