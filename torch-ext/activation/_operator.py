"""Joins an operator to the rest of torch, so that no way of reaching it can lose a gradient.

Each operator has a twin in torch's own operations, which has every derivative. The dispatcher takes the twin
whenever the kernel cannot do what is asked of it. A call from our own functions skips the
dispatcher when it can see that nothing is asked.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import is_grad_enabled
from torch._C import _any_requires_grad
from torch._C import _AutoDispatchBelowAutograd as below_autograd
from torch.autograd import forward_ad

from . import _ops
from ._ops import add_op_namespace_prefix, ops
from ._plain import COMPILED
from ._tensors import is_foreign, is_ordinary, is_wide
from ._watchers import is_onnx_tracing, is_watched

_NAMESPACE = add_op_namespace_prefix("").rstrip(":")
_library = torch.library.Library(_NAMESPACE, "FRAGMENT")


def direct(name: str, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """The binary's function without the dispatcher. binding/direct.h tells when it calls `otherwise`."""
    return getattr(_ops, _NAMESPACE).direct(name, otherwise) if COMPILED else otherwise


class Operator:
    """One operator. `schema` is the binary's, `plain` is the twin, and `fake` gives the result's shape."""

    def __init__(self, schema: str, plain: Callable[..., Any], fake: Callable[..., Any]) -> None:
        self.name = schema.partition("(")[0]
        self.plain = plain
        # What a call with a tracked argument runs. The second is for calls that no transform watches.
        self.differentiable = self.tracked = plain
        if not COMPILED:
            _library.define(schema)
        self.op = getattr(ops, self.name).default
        # Without its Python wrapper, which takes a quarter of a small call's time.
        self.bare = self.op.op
        self.direct = direct(self.name, self.untracked)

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
        compute = (whole or self).direct

        def forward(ctx: Any, *arguments: Any) -> Any:
            result = compute(*arguments)
            save(ctx, arguments, result)
            if whole is not None:
                return result[0]
            if type(result) is tuple:  # The second result is a norm's statistics.
                ctx.mark_non_differentiable(result[1])
                ctx.set_materialize_grads(False)  # Or a kernel would fill in zeros for them.
            return result

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(f"{_NAMESPACE}_{self.name}_", (torch.autograd.Function,), methods)
        # These two skip torch's wrappers in Python, which serve only other kinds of function and torch.func.
        function._backward_cls.apply = backward
        self.tracked = super(torch.autograd.Function, function).apply  # type: ignore[misc]
        self.differentiable = function.apply

    def run(self, *arguments: Any) -> Any:
        """For ordinary tensors."""
        if is_watched():
            return self.dispatch(*arguments)
        return self.run_unwatched(*arguments) if is_grad_enabled() else self.direct(*arguments)

    def run_unwatched(self, *arguments: Any) -> Any:
        if is_grad_enabled() and _any_requires_grad(*arguments):
            return self.tracked(*arguments)
        return self.direct(*arguments)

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
        guard = below_autograd()  # It acts until it is deleted. A `with` would take twice as long.
        try:
            return self.bare(*arguments)
        finally:
            del guard
